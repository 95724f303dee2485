# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The archives that pass between a pipeline's jobs. Each is a tar of files below repo/, owned by root.

An engine takes one as it is, so it is neither unpacked nor packed again on its way to a job.
"""

from __future__ import annotations

import posixpath
import tarfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from ..._base.files.pack import Packed, padding
from ..._base.files.patterns import Parts
from ..._base.files.source import Check, Placement, SourceInfo
from ..._base.units import MIB
from ..._base.workspace import REPO, WORKSPACE, is_under

TOP = posixpath.basename(REPO)
_LATEST = 2**33  # The engines cannot set a time after the year 2262.


class Tree(NamedTuple):
    """One such archive."""

    name: str  # That of its file, on a host and on the controller.
    last: str  # The name of its last entry, by which a job verifies its arrival.


class TreeWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._last = ""
        self._directories: set[Parts] = {()}

    def add(self, parts: Parts, given: tarfile.TarInfo, copy: Callable[[IO[bytes]], object] | None = None) -> None:
        """Add an entry, after the directories that it lacks. `copy` writes a file's content."""
        if parts[:-1] not in self._directories:  # The engine would make it, but not for the job's user.
            parent = tarfile.TarInfo()
            parent.type, parent.mode, parent.mtime = tarfile.DIRTYPE, 0o755, given.mtime
            self.add(parts[:-1], parent)
        entry = tarfile.TarInfo("/".join((TOP, *parts)))
        entry.type, entry.size = (tarfile.REGTYPE, given.size) if given.isreg() else (given.type, 0)
        entry.mode, entry.mtime, entry.linkname = given.mode, min(max(int(given.mtime), 0), _LATEST), given.linkname
        if entry.isdir():
            self._directories.add(parts)
        elif entry.issym():
            entry.linkname = _acceptable_target(parts, entry.linkname)
        self._file.write(entry.tobuf(tarfile.GNU_FORMAT))
        if copy and entry.size:
            copy(self._file)
            self._file.write(padding(entry.size))
        self._last = entry.name

    def assume(self, directory: Parts) -> None:
        """Write no entry for this directory or those above it, as one of them is a link."""
        self._directories.update(directory[:length] for length in range(len(directory) + 1))

    def close(self) -> str:
        """End the archive, and return the name of its last entry. That is empty if it has none."""
        self._file.write(bytes(2 * tarfile.BLOCKSIZE))
        return self._last


def _acceptable_target(link: Parts, target: str) -> str:
    """Return the link's target. Docker refuses a relative one that leaves the workspace, so that becomes absolute."""
    whole = posixpath.join(REPO, *link[:-1], target)
    return target if is_under(posixpath.normpath(whole), WORKSPACE) else whole


class TreeSource:
    """An archive as a job's source. Only the checkout takes the time that sources get after a cache's restore."""

    def __init__(self, path: str, tree: Tree, *, keeps_times: bool) -> None:
        self.packed = Packed(last=tree.last)
        self._path = path
        self._keeps_times = keeps_times

    def describe(self, check: Check) -> SourceInfo:
        return SourceInfo(TOP, is_dir=True, contents=True, warnings=[])

    def chunks(self, placement: Placement, check: Check) -> Iterator[bytes]:
        mtime = None if self._keeps_times else placement.mtime
        with open(self._path, "rb") as file:
            if (placement.uid, placement.gid, mtime) == (0, 0, None):
                yield from iter(lambda: file.read(MIB), b"")
            else:
                yield from _with_new_headers(file, placement.uid, placement.gid, mtime)


def _with_new_headers(file: IO[bytes], uid: int, gid: int, mtime: int | None) -> Iterator[bytes]:
    pending = bytearray()
    with tarfile.TarFile(fileobj=file) as archive:
        while entry := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # Otherwise tarfile remembers every entry.
            entry.uid, entry.gid, entry.mtime = uid, gid, entry.mtime if mtime is None else mtime
            pending += entry.tobuf(tarfile.GNU_FORMAT)
            file.seek(entry.offset_data)
            for start in range(0, size := entry.size + len(padding(entry.size)), MIB):
                pending += file.read(min(MIB, size - start))
                if len(pending) >= MIB:
                    yield bytes(pending)
                    pending.clear()
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)
