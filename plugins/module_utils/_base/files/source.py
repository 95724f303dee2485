# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a copy or a job sends into a sandbox."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from ..errors import BadInput
from ..text.display import quoted
from ..workspace import means_contents
from .git_files import GitFiles
from .pack import Packed, Packer
from .patterns import Parts, Rules
from .unpack import RECORDS

Check = Callable[[], None]  # A check raises once the work has to end.


class SourcePacker(Packer):
    """Leaves out the logins in git directories, and the records in a dest."""

    def __init__(self, uid: int, gid: int, exclude: Rules, mtime: int | None = None) -> None:
        super().__init__(uid, gid, exclude, mtime)
        self._git_files = GitFiles()

    def _tree(self, directory: str, prefix: str, relative: Parts) -> Iterator[bytes]:
        if relative[-1:] != (RECORDS,):  # One job's dest may be the next one's source.
            self._git_files.visit(directory)
            yield from super()._tree(directory, prefix, relative)

    def _entry(self, path: str, name: str, info: os.stat_result, data: bytes | None = None) -> Iterator[bytes]:
        if stat.S_ISDIR(info.st_mode) and os.path.basename(path) == RECORDS:
            return iter(())
        return super()._entry(path, name, info, self._git_files.cleaned(path, info))


class SourceInfo(NamedTuple):
    name: str
    is_dir: bool
    contents: bool  # Whether only what it contains is sent.
    warnings: list[str]


class Placement(NamedTuple):
    """How the source appears in the archive."""

    name: str
    new_directories: Sequence[str]
    uid: int
    gid: int
    mtime: int | None = None  # The time that every entry gets, in place of its own.


class Source(Protocol):
    packed: Packed  # This is complete once all chunks have been taken.

    def describe(self, check: Check) -> SourceInfo: ...

    def chunks(self, placement: Placement, check: Check) -> Iterator[bytes]: ...


class LocalSource:
    """A src on this machine, which messages call `machine`. A job always sends the contents of a directory."""

    def __init__(self, path: str, exclude: Rules, machine: str, *, of_job: bool) -> None:
        self.packed = Packed()
        self._path = path
        self._exclude = exclude
        self._machine = machine
        self._of_job = of_job

    def describe(self, check: Check) -> SourceInfo:
        path = self._path
        try:
            os.stat(path)
        except OSError as error:
            raise BadInput(f"src {quoted(path)} cannot be read on {self._machine}: {error.strerror}.") from error
        is_dir = os.path.isdir(path)
        if not (is_dir or os.path.isfile(path)):
            raise BadInput(f"src {quoted(path)} is neither a file nor a directory.")
        if self._of_job and not is_dir:
            raise BadInput(f"src {quoted(path)} is not a directory.")
        contents = is_dir and (self._of_job or means_contents(path))
        return SourceInfo(os.path.basename(path), is_dir, contents, self._worktree_warnings())

    def chunks(self, placement: Placement, check: Check) -> Iterator[bytes]:
        packer = SourcePacker(placement.uid, placement.gid, self._exclude, placement.mtime)
        self.packed = packer.packed
        contents = self.describe(check).contents
        return packer.chunks(self._path, placement.name, placement.new_directories, contents=contents)

    def _worktree_warnings(self) -> list[str]:
        """Warn of a git worktree or submodule, whose .git is a file that names a directory elsewhere."""
        if not os.path.isfile(os.path.join(self._path, ".git")) or self._exclude.match((".git",), False):
            return []
        return [
            f"src {quoted(self._path)} is a git worktree or submodule: its .git is a file that points outside it, "
            "so git will not work in the sandbox. Copy a clone instead, or exclude .git."
        ]
