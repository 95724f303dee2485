# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Where a fetch or a job puts what it takes out of a sandbox."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from .._model.errors import PreconditionFailed, SandboxError
from .._model.workspace import absolute, means_contents
from .._text.display import quoted
from .archive import Archive
from .links import drop_escaping_links
from .selection import Parts, is_pattern
from .source import Check
from .staging import Staging, missing_directories
from .unpack import FetchLimits, FetchResult, Unpacker

# Runs the function if this process dies within the block, and keeps those descriptors open until then.
Guard = Callable[[Callable[[], object], Collection[int]], AbstractContextManager[None]]
_MOST_WARNINGS = 25


class Incoming(NamedTuple):
    """One archive."""

    path: str  # In the sandbox.
    is_dir: bool
    place: Parts  # An artifact's path under dest.
    is_selection: bool


class Arrival(NamedTuple):
    fetched: FetchResult
    changed: bool
    warnings: list[str]


class Receiver(Protocol):
    """Unless `merge` succeeds, dest stays as it was."""

    def unpack(self, archive: Archive) -> None: ...

    def merge(self, *, has_matches: bool) -> Arrival: ...


class Destination(Protocol):
    def require_usable(self, check: Check) -> None: ...

    def first_match(self, pattern: Parts, check: Check) -> str | None: ...

    def receiving(self, incoming: Incoming, check: Check, guard: Guard) -> AbstractContextManager[Receiver]: ...


class LocalDestination:
    """On this machine. `src` is that of sandbox_fetch, and None for a job's artifacts."""

    def __init__(self, path: str, limits: FetchLimits, src: str | None) -> None:
        self._path = path
        self._limits = limits
        self._src = src

    def require_usable(self, check: Check) -> None:
        target = os.path.abspath(self._path)
        is_directory = self._src is None or means_contents(self._path) or os.path.isdir(target)
        missing_directories(target if is_directory else os.path.dirname(target))

    def first_match(self, pattern: Parts, check: Check) -> str | None:
        if os.path.lexists(path := os.path.join(self._path, *pattern)):
            return path
        if not any(map(is_pattern, pattern)):
            return None
        parts = (part if part == "**" else re.sub(r"\*+", "*", part).replace("[", "[[]") for part in pattern)
        with suppress(OSError):
            return next(map(str, Path(self._path).glob("/".join(parts))), None)
        return None

    @contextmanager
    def receiving(self, incoming: Incoming, check: Check, guard: Guard) -> Iterator[Receiver]:
        directory, place = (self._path, incoming.place) if self._src is None else self._locate(self._src, incoming)
        staging = Staging(directory, check)
        receiver = _LocalReceiver(staging, incoming._replace(place=place), self._limits, check)
        with receiver.naming_the_path(), closing(staging.lock), guard(staging.close, staging.lock.descriptors):
            try:
                staging.open()
                yield receiver
            finally:
                staging.close()

    def _locate(self, src: str, incoming: Incoming) -> tuple[str, Parts]:
        """The directory that is written to, and the path that `src` gets in it."""
        target = os.path.abspath(self._path)
        if means_contents(src):
            if not incoming.is_dir:
                raise PreconditionFailed(f"src {quoted(src)} ends in a slash, but is not a directory.")
            return target, ()
        if not (incoming.is_dir or means_contents(self._path)):
            if not os.path.isdir(target):
                return os.path.dirname(target), (os.path.basename(target),)
            if os.path.islink(target):  # An earlier fetch may have put it there.
                raise PreconditionFailed(
                    f"dest {quoted(self._path)} is a link to a directory. To fetch into that, end dest with a slash."
                )
        return target, (posixpath.basename(absolute(src)),)


class _LocalReceiver:
    def __init__(self, staging: Staging, incoming: Incoming, limits: FetchLimits, check: Check) -> None:
        self._staging = staging
        self._check = check
        self._fetched = FetchResult()
        path, is_dir, place, is_selection = incoming
        self._unpacker = Unpacker(staging.tree, path, is_dir, place, limits, self._fetched, is_selection=is_selection)

    def unpack(self, archive: Archive) -> None:
        with self.naming_the_path():  # It may run on an engine call's thread, where an OSError would be the engine's.
            self._unpacker.unpack(archive, self._check)

    def merge(self, *, has_matches: bool) -> Arrival:
        staging, fetched = self._staging, self._fetched
        if not (has_matches or fetched.refused_count):
            return Arrival(FetchResult(), False, [])
        staging.lock.acquire()
        drop_escaping_links(staging.tree, staging.dest, fetched, self._check)
        staging.merge(self._check)
        self._unpacker.use_up_limits()
        displaced = staging.displaced[:_MOST_WARNINGS]
        return Arrival(fetched, staging.changed, [f"A directory has replaced {quoted(path)}." for path in displaced])

    @contextmanager
    def naming_the_path(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            staging = self._staging
            paths = [str(path) for path in (error.filename, error.filename2) if str(path).startswith(staging.dest)]
            culprit = next((path for path in paths if not staging.owns(path)), staging.dest)
            raise SandboxError(f"{quoted(culprit)} cannot be written: {error.strerror}.") from error
