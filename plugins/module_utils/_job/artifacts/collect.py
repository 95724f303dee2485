# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Fetches a job's artifacts, using as few archives as possible."""

from __future__ import annotations

import posixpath
import tarfile
from collections import Counter
from collections.abc import Sequence
from functools import partial

from ..._base.errors import PreconditionFailed
from ..._base.files.archive import Picker, Selection
from ..._base.files.destination import Destination, Finding
from ..._base.files.link_targets import LinkTargets, target_of
from ..._base.files.options import FetchResult
from ..._base.files.patterns import Parts, Rules, fixed_start, is_below, outermost
from ..._base.text.display import quoted
from ..._base.workspace import REPO, WORKSPACE, is_under, parts_below
from ..._core.report.outcome import Outcome
from ..._core.resources.listing import noticing_removal
from ..transfer import MOST_LINKS, LinkLoop, ResolvedPath, Route, resolve
from .fetch import fetch_from
from .options import Artifact, wanted_patterns

_MANY = 8  # With this many paths, one archive of their directory is tried before they are asked for one by one.


def fetch_artifacts(
    artifacts: Sequence[Artifact], dest: Destination, route: Route, job_failed: bool
) -> Outcome[FetchResult]:
    """Fetch the artifacts. A failed one does not stop the others, and one that brings no file counts as missing."""
    rules = [each.rule for each in artifacts]
    has_exceptions = any(rule.is_negated for rule in rules)
    fetcher = _Fetcher(route, dest, Rules(rules) if has_exceptions else None)
    wanted = wanted_patterns(artifacts)
    fetcher.fetch(wanted)
    outcome, required = fetcher.outcome, {each.rule for each in artifacts if not each.optional}
    if not outcome.is_cut_short:
        with outcome.catching():
            findings = dict(zip(wanted, fetcher.conclude(wanted)))
            for rule in dict.fromkeys(rule for rule in rules if not rule.is_negated):
                name, found = quoted(posixpath.join(REPO, *rule.patterns[-1])), [findings[p] for p in rule.patterns]
                old_file = next((each.old_file for each in found if each.old_file), None)
                old = f" {quoted(old_file)} is an old one, from an earlier job." if old_file else ""
                if any(each.has_arrived for each in found) or fetcher.failed.intersection(rule.patterns):
                    if old:
                        outcome.warnings.append(f"Not all of the artifact {name} in dest is from this job.{old}")
                elif old or rule in required:
                    why = ": it has no file that can be fetched" if fetcher.found.intersection(rule.patterns) else ""
                    why += " and that no entry with ! leaves out" if why and has_exceptions else ""
                    note = outcome.problems.append if rule in required and not job_failed else outcome.warnings.append
                    note(f"The artifact {name} is missing{why}.{old}")
    outcome.warnings += outcome.value.warnings()
    return outcome


def _batches(links: dict[Parts, str]) -> list[dict[Parts, str]]:
    """Group links by the directory of their targets. Directories with few targets share one group."""
    counts = Counter(map(posixpath.dirname, links.values()))
    groups: dict[str | None, dict[Parts, str]] = {}
    for link, target in links.items():
        directory = posixpath.dirname(target)
        groups.setdefault(directory if counts[directory] >= _MANY else None, {})[link] = target
    return list(groups.values())


class _Fetcher:
    def __init__(self, route: Route, dest: Destination, rules: Rules | None) -> None:
        """`rules` are given if an entry leaves something out."""
        self.outcome = Outcome(FetchResult())
        self._rules = rules
        self._route = route
        self._dest = dest
        self.found: set[Parts] = set()  # The artifacts that the sandbox has, even if they brought no file.
        self.failed: set[Parts] = set()  # The artifacts whose failure has been recorded.

    def _is_settled(self, parts: Parts) -> bool:
        return parts in self.found or parts in self.failed

    def fetch(self, wanted: list[Parts]) -> None:
        paths = [each for each in wanted if fixed_start(each) == each]
        patterns = [each for each in wanted if each not in paths]
        starts = {fixed_start(each) for each in patterns}
        for start in outermost(starts):
            self._scan(start, paths, patterns)
        # A scan does not look through links, but the start of a pattern may be one.
        for start in sorted(starts):
            if any(is_below(start, other) for other in starts):
                self._scan(start, [], [each for each in patterns if fixed_start(each) == start])
        paths = [each for each in paths if not self._is_settled(each)]
        if len(paths) >= _MANY and all(paths):
            common = posixpath.commonpath([posixpath.join(REPO, *each[:-1]) for each in paths])
            self._scan(tuple(parts_below(common, REPO)), paths, [])
        for path in paths:
            if not self._is_settled(path):
                self._fetch_path(path)
        missing = set(wanted) - self.found - self.failed
        if missing and not self.outcome.is_cut_short:
            self.failed |= missing
            with self.outcome.catching(), noticing_removal(self._route.engine, self._route.main):
                # Files also look missing when the container is gone, in which case this inspect fails.
                self._route.engine.inspect(self._route.main.resource)
                self.failed -= missing

    def conclude(self, wanted: list[Parts]) -> list[Finding]:
        """Add the links between artifacts, and return what dest has for each artifact."""
        engine = self._route.engine
        engine = engine.next_phase(max(engine.deadline.left(), engine.api_timeout))
        check = partial(engine.check, "get-archive", "")
        arrival, findings = self._dest.conclude(wanted, check, self._route.ledger.staging)
        self.outcome.value.add(arrival.fetched)
        self.outcome.changed |= arrival.changed
        self.outcome.warnings += arrival.warnings
        return findings

    def _is_wanted(self, parts: Parts, is_dir: bool) -> bool:
        return not self._rules or self._rules.match(parts, is_dir)

    def _find(self, path: str) -> ResolvedPath | None:
        try:
            source = resolve(self._route.engine, self._route.main, path)
        except LinkLoop:
            return None
        return source if source.exists else None

    def _take(self, source: ResolvedPath, parts: Parts, picker: Picker | None = None, top: str | None = None) -> bool:
        without_content: list[Parts] = []  # These are hard links to files that are left out.

        def place_of(name: str) -> Parts:
            return (*parts, *filter(None, name.split("/")[1:]))

        def is_wanted(member: tarfile.TarInfo) -> bool:
            wanted = self._is_wanted(place_of(member.name), member.isdir())
            if wanted and member.islnk() and not self._is_wanted(place_of(member.linkname), False):
                without_content.append(place_of(member.name))
                return False
            return wanted

        fetched = fetch_from(self._route, source, self._dest, parts, picker, top, is_wanted if self._rules else None)
        self.outcome.include(fetched)
        self.outcome.value.add(fetched.value)
        for place in without_content if not fetched.failed else ():
            if place != parts:
                self._fetch_path(place, is_match=True)
        return not fetched.failed

    def _fetch_path(self, parts: Parts, *, is_match: bool = False) -> bool:
        """Fetch one path, and return whether it exists. With `is_match`, a link out of the workspace does not count."""
        with self.outcome.catching(), noticing_removal(self._route.engine, self._route.main):
            if not self.outcome.is_cut_short:
                try:
                    source = self._find(posixpath.join(REPO, *parts))
                except PreconditionFailed:
                    if not is_match:
                        raise
                    source = None
                if source is None:
                    return False
                if self._take(source, parts):
                    self.found.add(parts)
                    return True
        self.failed.add(parts)
        return True

    def _scan(self, start: Parts, paths: list[Parts], patterns: list[Parts]) -> None:
        """Fetch the paths and patterns below `start` with one archive. A path that this misses stays unsettled."""

        def below(wanted: list[Parts]) -> list[Parts]:
            return [each[len(start) :] for each in wanted if is_below(each, start) and not self._is_settled(each)]

        paths, patterns = below(paths), below(patterns)
        if self.outcome.is_cut_short or not (paths or patterns):
            return
        selection = Selection(paths, patterns)
        with self.outcome.catching(), noticing_removal(self._route.engine, self._route.main):
            source = self._find(posixpath.join(REPO, *start))
            if not (source and source.is_dir):
                return
            if self._take(source, start, selection):
                self.found |= {start + each for each in selection.found}
                links = {start + parts: target_of(member, source.path) for parts, member in selection.deferred.items()}
                self._fetch_links(links, named={start + each for each in paths})
                return
        self.failed |= {start + each for each in patterns}

    def _fetch_links(self, links: dict[Parts, str], named: set[Parts]) -> None:
        """Fetch each link's target under the link's name. A link in `named` that this misses stays unsettled."""
        alone: list[Parts] = []
        dead: list[Parts] = []
        for _ in range(MOST_LINKS):
            alone += [link for link, target in links.items() if ".." in target.split("/")]
            links = {link: target for link, target in links.items() if ".." not in target.split("/")}
            dead += [link for link, target in links.items() if not is_under(target, WORKSPACE)]
            batches = _batches({link: target for link, target in links.items() if is_under(target, WORKSPACE)})
            links = {}
            for batch in batches:
                targets = self._fetch_batch(batch) if len(batch) >= _MANY else None
                onward = targets.onward if targets else {}
                links.update(onward)
                rest = [link for link in batch if not (link in onward or self._is_settled(link))]
                (dead if targets and not targets.has_given_up else alone).extend(rest)
        dead += links
        dead += [link for link in alone if link not in named and not self._fetch_path(link, is_match=True)]
        for link in dead:
            if link not in named and self._is_wanted(link, False):
                self.outcome.value.refuse("/".join(link), "a link that leads to nothing in the workspace")

    def _fetch_batch(self, links: dict[Parts, str]) -> LinkTargets | None:
        """Fetch the links' targets with one archive. Return None if no archive holds them, or if it failed."""
        common = posixpath.commonpath([posixpath.dirname(target) for target in links.values()])
        with self.outcome.catching(), noticing_removal(self._route.engine, self._route.main):
            if self.outcome.is_cut_short:
                return None
            try:
                source = self._find(common) if is_under(common, WORKSPACE) else None
            except PreconditionFailed:
                return None
            if not (source and source.is_dir):
                return None
            targets = LinkTargets(source.path, {link: tuple(parts_below(path, common)) for link, path in links.items()})
            if self._take(source, (), targets, REPO):
                self.found |= targets.found
                return targets
        self.failed.update(links)
        return None
