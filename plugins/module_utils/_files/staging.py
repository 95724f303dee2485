# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Changes dest all at once or not at all: files are staged, then merged in by renames that can be undone."""

from __future__ import annotations

import filecmp
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from .._model.errors import BadInput, SandboxError
from .._text.display import quoted
from .tree_lock import TreeLock


def missing_directories(directory: str, option: str = "dest") -> list[str]:
    """What has to be made for `directory` to exist, innermost first. It raises if that cannot work."""
    missing = []
    while not os.path.lexists(directory):
        missing.append(directory)
        directory = os.path.dirname(directory)
    if not os.path.isdir(directory):
        raise BadInput(f"{option} cannot be used: {quoted(directory)} is not a directory.")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise BadInput(f"{option} cannot be used: {quoted(directory)} is not writable.")
    return missing


class Staging:
    """All that `close` needs is on disk, so the watchdog can call it after the module has been killed.

    Other fetches may share dest. Only a merge makes anything that they can see, even the missing parts of dest, and
    `lock` is held until that merge is whole or undone. So no fetch builds on what another then takes back.
    """

    def __init__(self, dest: str, check: Callable[[], None]) -> None:
        self.dest = os.path.realpath(dest)
        self.changed = False
        self.displaced: list[str] = []  # Files and links that have given way to a directory.
        self.lock = TreeLock(self.dest, check)
        self._root = self.lock.root.rstrip("/")
        self._home = f"{self._root}/.sandbox-fetch-{os.urandom(6).hex()}"
        self._journal = f"{self._home}/journal"  # One line a move, written ahead. It exists until the merge is whole.
        self._moves = 0
        self._staged = f"{self._home}/new"  # What is to be merged into the root.
        self.tree = self._staged + self.dest.removeprefix(self._root).rstrip("/")  # What is to be merged into dest.

    def owns(self, path: str) -> bool:
        return path.startswith(self._home)

    def open(self) -> None:
        missing_directories(self.dest)
        with _times_kept(self.lock.root):
            os.mkdir(self._home, 0o700)
        os.makedirs(self.tree)

    def merge(self, check: Callable[[], None]) -> None:
        """The caller has acquired `lock`, before it looked at what is in dest."""
        if os.path.realpath(self.dest) != self.dest:
            raise SandboxError(f"A part of {quoted(self.dest)} became a link during the fetch.")
        missing_directories(self.dest)  # Or a file that has taken the place of dest would be replaced.
        with open(self._journal, "w", buffering=1) as journal:
            self._merge("", journal, check)
        os.unlink(self._journal)
        self.changed = bool(self._moves)

    def _merge(self, directory: str, journal: TextIO, check: Callable[[], None]) -> None:
        times = _times(f"{self._root}{directory}/")
        for name in sorted(os.listdir(self._staged + directory)):
            check()
            path = f"{directory}/{name}"
            source, target = self._staged + path, self._root + path
            new = os.lstat(source)
            old = os.lstat(target) if os.path.lexists(target) else None
            if old and stat.S_ISDIR(old.st_mode) and stat.S_ISDIR(new.st_mode):
                self._merge(path, journal, check)
            elif old and not (stat.S_ISREG(old.st_mode) or stat.S_ISLNK(old.st_mode)):
                kind = "a directory" if stat.S_ISDIR(old.st_mode) else "a special file"
                raise SandboxError(f"{quoted(target)} is {kind}, which a fetch does not replace.")
            elif not (old and _same(source, new, target, old)):
                journal.write(json.dumps([path, times]) + "\n")
                if old:  # A link is replaced like a file, never written through.
                    os.rename(target, f"{self._home}/{self._moves}")
                    self.displaced += [target] if stat.S_ISDIR(new.st_mode) else []
                self._moves += 1
                os.rename(source, target)

    def close(self) -> None:
        """Undoes a merge that is not whole. If that fails, the displaced files are left where they are."""
        if os.path.exists(self._journal):
            self._undo()
        self.lock.release()
        if os.path.lexists(self._home):
            for name in os.listdir(self._home):
                (shutil.rmtree if name == "new" else os.unlink)(f"{self._home}/{name}")
            with _times_kept(self.lock.root):
                os.rmdir(self._home)

    def _undo(self) -> None:
        with open(self._journal) as journal:
            for number, line in enumerate(journal):  # No move is inside another, so the order is free.
                if line.endswith("\n"):
                    path, times = json.loads(line)
                    if not os.path.lexists(self._staged + path):
                        os.rename(self._root + path, self._staged + path)
                    if os.path.lexists(f"{self._home}/{number}"):
                        os.rename(f"{self._home}/{number}", self._root + path)
                    _restore(os.path.dirname(self._root + path), times)
        os.unlink(self._journal)


def _same(source: str, new: os.stat_result, target: str, old: os.stat_result) -> bool:
    """What a fetch cannot carry is no difference: a fraction of a second, or write access for others."""
    if new.st_mode & ~0o022 != old.st_mode & ~0o022:
        return False
    if stat.S_ISLNK(new.st_mode):
        return os.readlink(source) == os.readlink(target)
    alike = new.st_size == old.st_size and abs(new.st_mtime - old.st_mtime) < 1 and new.st_nlink <= old.st_nlink
    return alike and filecmp.cmp(source, target, shallow=False)


@contextmanager
def _times_kept(directory: str) -> Iterator[None]:
    """Only for a single step: times that were read any earlier would hide what others have done since."""
    times = _times(directory)
    yield
    _restore(directory, times)


def _times(path: str) -> tuple[int, int]:
    info = os.stat(path)
    return info.st_atime_ns, info.st_mtime_ns


def _restore(path: str, times: tuple[int, int]) -> None:
    with suppress(PermissionError):  # Only its owner may.
        os.utime(path, ns=(times[0], times[1]))
