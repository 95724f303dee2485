# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Where a fetch or a job puts what it takes out of a sandbox, and which files there are this job's."""

from __future__ import annotations

import os
import posixpath
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from itertools import islice
from typing import NamedTuple, Protocol

from .. import errors
from ..text.display import quoted
from ..workspace import DEEPEST, REPO, absolute, means_contents
from .archive import Archive
from .links import drop_bad_links
from .options import FetchLimits, FetchResult
from .patterns import Parts, Patterns
from .run_record import RunRecord
from .source import Check
from .staging import Staging, missing_directories
from .unpack import RECORDS, Unpacker

# A context that calls the function if this process dies within it, and keeps the descriptors open until then.
Guard = Callable[[Callable[[], object], Collection[int]], AbstractContextManager[None]]
_MOST_WARNINGS = 25
_MOST_OTHER_ENTRIES = 100_000  # The search for old files ends here, as dest may be as large as a home directory.


class Finding(NamedTuple):
    """What dest has for one artifact."""

    has_arrived: bool  # Whether this job has brought at least one file.
    old_file: str | None


class Delivery:
    def __init__(self) -> None:
        self.waiting_links: dict[Parts, str] = {}  # Their targets may yet arrive with another artifact.
        self._is_dir: dict[str, bool] = {}  # Each path that has arrived, and whether it is a directory.
        self._began = time.time()

    def has(self, path: str) -> bool:
        return path in self._is_dir

    def add(self, listing: dict[str, bool]) -> None:
        self._is_dir.update(listing)

    def findings(self, dest: str, artifacts: Sequence[Parts], check: Callable[[], None]) -> list[Finding]:
        patterns, missing = Patterns(artifacts), set(artifacts)
        for path, is_dir in self._is_dir.items():
            if missing and not is_dir:
                check()
                missing -= patterns.covering(tuple(path.split("/")))
        old: dict[Parts, str] = {}
        entries = _walk(dest, lambda parts: len(parts) <= DEEPEST and bool(patterns.reaching(parts) - old.keys()))
        for parts, entry in islice(entries, len(self._is_dir) + _MOST_OTHER_ENTRIES):
            check()
            if not self.has("/".join(parts)) and (covering := patterns.covering(parts)) and self._is_old(entry):
                old.update(dict.fromkeys(covering - old.keys(), entry.path))
        return [Finding(each not in missing, old.get(each)) for each in artifacts]

    def _is_old(self, entry: os.DirEntry[str]) -> bool:
        """Whether the entry is a file from before this job. The job's own log, for one, is newer."""
        with suppress(OSError):
            return not entry.is_dir(follow_symlinks=False) and entry.stat(follow_symlinks=False).st_ctime < self._began
        return False


def list_tree(top: str) -> dict[str, bool]:
    """Return each path below `top`, and whether it is a directory."""
    return {"/".join(parts): entry.is_dir(follow_symlinks=False) for parts, entry in _walk(top, lambda _: True)}


def _walk(top: str, enters: Callable[[Parts], bool]) -> Iterator[tuple[Parts, os.DirEntry[str]]]:
    """Yield the entries below `top`, following no link and skipping what cannot be read."""
    directories: list[Parts] = [()]
    while directories:
        if enters(directory := directories.pop()):
            with suppress(OSError), os.scandir(os.path.join(top, *directory)) as entries:
                for entry in (each for each in entries if each.name != RECORDS):
                    yield (*directory, entry.name), entry
                    if entry.is_dir(follow_symlinks=False):
                        directories.append((*directory, entry.name))


class Incoming(NamedTuple):
    """An archive that is about to be fetched."""

    path: str  # In the sandbox.
    is_dir: bool
    place: Parts  # An artifact's path under dest.
    is_selection: bool


class Arrival(NamedTuple):
    fetched: FetchResult
    changed: bool
    warnings: list[str]


class Receiver(Protocol):
    """Unpacks one archive. Dest stays as it was unless `merge` succeeds."""

    def unpack(self, archive: Archive) -> None: ...

    def merge(self, *, has_matches: bool) -> Arrival: ...


class Destination(Protocol):
    def require_usable(self, check: Check) -> None: ...

    def begin_run(self, check: Check, replaced: Sequence[Parts] | None = None) -> None:
        """Note that the job runs again, so that what it has written so far is an earlier run's.

        With `replaced`, only what those patterns cover is to go.
        """

    def remove_earlier_run(self, check: Check) -> bool:
        """Remove what the job's earlier runs wrote, with their records, and return whether anything was removed.

        A file stays if this run or another job has brought it too, or if it has been changed since.
        """

    def conclude(self, artifacts: Sequence[Parts], check: Check, guard: Guard) -> tuple[Arrival, list[Finding]]:
        """Add the links between artifacts, remove the earlier run, and return what dest has for each artifact."""

    def receiving(self, incoming: Incoming, check: Check, guard: Guard) -> AbstractContextManager[Receiver]: ...


class LocalDestination:
    """A dest on this machine. `src` is the option of sandbox_fetch, or None for a job's artifacts.

    Runs that have the same `job` replace each other's files. `sources` are the job's source directories.
    """

    def __init__(
        self, path: str, limits: FetchLimits, src: str | None, job: str | None = None, sources: Sequence[str] = ()
    ) -> None:
        self.record = None if job is None else RunRecord(path, job)
        # A job that rewrites its own source, as a formatter does, must not take those files away when it next fails.
        self._is_source = os.path.realpath(path) in map(os.path.realpath, sources)
        self._path = path
        self._limits = limits
        self._src = src
        self._delivery = Delivery()

    def require_usable(self, check: Check) -> None:
        target = os.path.abspath(self._path)
        is_directory = self._src is None or means_contents(self._path) or os.path.isdir(target)
        missing_directories(target if is_directory else os.path.dirname(target))

    def begin_run(self, check: Check, replaced: Sequence[Parts] | None = None) -> None:
        if self.record:
            self.record.begin()
            if replaced is not None:
                patterns = Patterns(replaced)
                self.record.spare(lambda path: not patterns.covering(tuple(path.split("/"))), check)

    def remove_earlier_run(self, check: Check) -> bool:
        self.begin_run(check)
        return bool(self.record and self.record.remove_earlier_runs(check))

    def conclude(self, artifacts: Sequence[Parts], check: Check, guard: Guard) -> tuple[Arrival, list[Finding]]:
        delivery, arrival = self._delivery, Arrival(FetchResult(), False, [])
        links = {parts: target for parts, target in delivery.waiting_links.items() if not delivery.has("/".join(parts))}
        if links:
            with self.receiving(Incoming(REPO, True, (), is_selection=True), check, guard) as receiver:
                arrival = receiver.merge_links(links)
        arrival = arrival._replace(changed=self.remove_earlier_run(check) or arrival.changed)
        return arrival, delivery.findings(self._path, artifacts, check)

    @contextmanager
    def receiving(self, incoming: Incoming, check: Check, guard: Guard) -> Iterator[_LocalReceiver]:
        directory, place = (self._path, incoming.place) if self._src is None else self._locate(self._src, incoming)
        if RECORDS in os.path.realpath(directory).casefold().split("/"):  # A link that was fetched may lead there.
            raise errors.BadInput(f"dest cannot be used: the name {RECORDS} is kept for the records of jobs.")
        staging, delivery = Staging(directory, check), self._delivery if self._src is None else None
        receiver = _LocalReceiver(
            staging, incoming._replace(place=place), self._limits, delivery, check, self.record, self._is_source
        )
        with receiver.naming_the_path(), closing(staging.lock), guard(staging.area.clean_up, staging.lock.descriptors):
            try:
                staging.open()
                yield receiver
            finally:
                staging.close()

    def _locate(self, src: str, incoming: Incoming) -> tuple[str, Parts]:
        """Return the directory that is written to, and the path that `src` gets in it."""
        target = os.path.abspath(self._path)
        if means_contents(src):
            if not incoming.is_dir:
                raise errors.PreconditionFailed(f"src {quoted(src)} ends in a slash, but is not a directory.")
            return target, ()
        if not (incoming.is_dir or means_contents(self._path)):
            if not os.path.isdir(target):
                return os.path.dirname(target), (os.path.basename(target),)
            if os.path.islink(target):  # An earlier fetch may have put it there.
                raise errors.PreconditionFailed(
                    f"dest {quoted(self._path)} is a link to a directory. To fetch into that, end dest with a slash."
                )
        return target, (posixpath.basename(absolute(src)),)


class _LocalReceiver:
    """Stages one archive. `delivery` is None for sandbox_fetch, whose links may lead to anything in dest."""

    def __init__(
        self,
        staging: Staging,
        incoming: Incoming,
        limits: FetchLimits,
        delivery: Delivery | None,
        check: Check,
        record: RunRecord | None,
        is_source: bool,
    ) -> None:
        self._record = record
        self._is_source = is_source
        self._staging = staging
        self._delivery = delivery
        self._check = check
        self._fetched = FetchResult()
        path, is_dir, place, is_selection = incoming
        is_moved = delivery is not None and path != posixpath.join(REPO, *place)
        self._unpacker = Unpacker(
            staging.tree, path, is_dir, place, limits, self._fetched, is_selection=is_selection, is_moved=is_moved
        )

    def unpack(self, archive: Archive) -> None:
        with self.naming_the_path():  # On an engine call's thread, an OSError would be blamed on the engine.
            self._unpacker.unpack(archive, self._check)

    def merge(self, *, has_matches: bool) -> Arrival:
        if not (has_matches or self._fetched.refused_count):
            return Arrival(FetchResult(), False, [])
        return self._merge(links_may_wait=True)

    def merge_links(self, links: dict[Parts, str]) -> Arrival:
        """Merge the links that have waited for their targets, and refuse those that still lead to nothing."""
        for parts in links:  # All directories come first, so that none is made through a link.
            self._check()
            os.makedirs(os.path.join(self._staging.tree, *parts[:-1]), exist_ok=True)
        for parts, target in links.items():
            os.symlink(target, os.path.join(self._staging.tree, *parts))
        self._fetched.files = len(links)
        return self._merge(links_may_wait=False)

    def _merge(self, *, links_may_wait: bool) -> Arrival:
        staging, fetched, delivery = self._staging, self._fetched, self._delivery
        staging.lock.acquire()
        record = self._record
        has_made_way = bool(record and record.make_way(list_tree(staging.tree), self._check))
        counts = delivery.has if delivery else lambda _: True
        dangling = drop_bad_links(staging.tree, staging.dest, fetched, counts, self._check)
        listing = list_tree(staging.tree) if delivery else {}
        with record.merging(listing, adds_only=self._is_source) if record else nullcontext():
            staging.merge(self._check)
        if delivery:
            delivery.add(listing)
        if delivery and links_may_wait:
            delivery.waiting_links.update(dangling)
        else:
            for parts in dangling:
                fetched.refuse("/".join(parts), "a link to something that was not fetched")
        self._unpacker.use_up_limits()
        displaced = staging.displaced[:_MOST_WARNINGS]
        warnings = [f"A directory has replaced {quoted(path)}." for path in displaced]
        return Arrival(fetched, staging.changed or has_made_way, warnings)

    @contextmanager
    def naming_the_path(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            staging = self._staging
            paths = [str(path) for path in (error.filename, error.filename2) if str(path).startswith(staging.dest)]
            failed_path = next((path for path in paths if not path.startswith(staging.area.home)), staging.dest)
            raise errors.SandboxError(f"{quoted(failed_path)} cannot be written: {error.strerror}.") from error
