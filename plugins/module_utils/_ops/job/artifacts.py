# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Fetches a job's artifacts, with as few archives as will do."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from ..._files.destination import Destination
from ..._files.selection import Parts, Selection, is_pattern
from ..._files.unpack import FetchResult
from ..._model.errors import PreconditionFailed
from ..._model.outcome import Outcome
from ..._model.workspace import REPO, parts_below
from ..._text.display import quoted
from ..common.gone import noticing_removal
from ..transfer.fetch import fetch_from
from ..transfer.paths import LinkLoop, ResolvedPath, resolve
from ..transfer.route import Route

_MANY = 8  # From so many paths on, one pass over their directory is tried before they are asked for one by one.


class Artifact(NamedTuple):
    parts: Parts  # A path or a pattern, below REPO.
    optional: bool


def fetch_artifacts(
    route: Route, artifacts: Sequence[Artifact], dest: Destination, job_failed: bool
) -> Outcome[FetchResult]:
    """One artifact that fails does not keep the others from arriving."""
    fetcher = _Fetcher(route, dest)
    missing = fetcher.fetch(list(dict.fromkeys(each.parts for each in artifacts)))
    outcome = fetcher.outcome
    for parts, optional in artifacts:
        if parts in missing:
            path = None
            with outcome.catching():
                path = dest.first_match(parts, partial(route.engine.next_phase().check, "get-archive", ""))
            old = f" {quoted(path)} is an old one, from an earlier job." if path else ""
            if old or not optional:
                notes = outcome.warnings if job_failed or optional else outcome.problems
                notes.append(f"The artifact {quoted(posixpath.join(REPO, *parts))} is missing.{old}")
    outcome.warnings += outcome.value.warnings()
    return outcome


def _fixed_start(pattern: Parts) -> Parts:
    return tuple(takewhile(lambda part: not is_pattern(part), pattern))


def _is_below(parts: Parts, directory: Parts) -> bool:
    return len(parts) > len(directory) and parts[: len(directory)] == directory


class _Fetcher:
    def __init__(self, route: Route, dest: Destination) -> None:
        self.outcome = Outcome(FetchResult())
        self._route = route
        self._dest = dest
        self._settled: set[Parts] = set()  # What has arrived, or has had its failure recorded.

    def fetch(self, wanted: list[Parts]) -> set[Parts]:
        """Returns those that are known to be missing."""
        paths = [each for each in wanted if _fixed_start(each) == each]
        patterns = [each for each in wanted if each not in paths and not self._fetch_path(each)]
        starts = {_fixed_start(each) for each in patterns}
        for start in sorted(each for each in starts if not any(_is_below(each, other) for other in starts)):
            self._scan(start, paths, patterns)
        # A scan does not look through links, but the start of a pattern may be one.
        for start in sorted(starts):
            if any(_is_below(start, other) for other in starts):
                self._scan(start, [], [each for each in patterns if _fixed_start(each) == start])
        paths = [each for each in paths if each not in self._settled]
        if len(paths) >= _MANY and all(paths):
            common = posixpath.commonpath([posixpath.join(REPO, *each[:-1]) for each in paths])
            self._scan(tuple(parts_below(common, REPO)), paths, [])
        for path in paths:
            if path not in self._settled:
                self._fetch_path(path)
        missing = set(wanted) - self._settled
        if missing and not self.outcome.is_cut_short:
            with self.outcome.catching(), noticing_removal(self._route.engine, self._route.main):
                self._route.engine.inspect(self._route.main.resource)  # A container that is gone has no files either.
                self.outcome.verified = True
                return missing
        return set()

    def _find(self, parts: Parts) -> ResolvedPath | None:
        try:
            source = resolve(self._route.engine, self._route.main, posixpath.join(REPO, *parts))
        except LinkLoop:
            return None
        return source if source.exists else None

    def _take(self, source: ResolvedPath, parts: Parts, selection: Selection | None = None) -> bool:
        fetched = fetch_from(self._route, source, self._dest, parts, selection)
        self.outcome.include(fetched)
        self.outcome.value.add(fetched.value)
        return not fetched.failed

    def _fetch_path(self, parts: Parts, *, is_match: bool = False) -> bool:
        """False if there is no such path. For what only a pattern has named, a link that leads out is none."""
        with self.outcome.catching(), noticing_removal(self._route.engine, self._route.main):
            if not self.outcome.is_cut_short:
                try:
                    source = self._find(parts)
                except PreconditionFailed:
                    if not is_match:
                        raise
                    source = None
                if source is None:
                    return False
                self._take(source, parts)
        self._settled.add(parts)
        return True

    def _scan(self, start: Parts, paths: list[Parts], patterns: list[Parts]) -> None:
        """One archive of the directory `start`, for all that lie below it. A path that it misses stays unsettled."""

        def below(wanted: list[Parts]) -> list[Parts]:
            return [each[len(start) :] for each in wanted if _is_below(each, start) and each not in self._settled]

        paths, patterns = below(paths), below(patterns)
        if self.outcome.is_cut_short or not (paths or patterns):
            return
        selection = Selection(paths, patterns)
        with self.outcome.catching(), noticing_removal(self._route.engine, self._route.main):
            source = self._find(start)
            if not (source and source.is_dir):
                return
            if self._take(source, start, selection):
                self._settled |= {start + each for each in selection.found}
                self._fetch_deferred(start, selection)
                return
        self._settled |= {start + each for each in patterns}

    def _fetch_deferred(self, start: Parts, selection: Selection) -> None:
        for parts, patterns in selection.deferred.items():
            if self._fetch_path(start + parts, is_match=True):
                self._settled |= {start + each for each in patterns}
            else:
                self.outcome.value.refuse("/".join(start + parts), "a link that leads to nothing in the workspace")
