# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Changes dest all at once or not at all: files are staged inside it, then merged in by renames that can be undone."""

from __future__ import annotations

import filecmp
import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress

from .._values.errors import BadInput, SandboxError
from .._values.text import quoted


def missing_directories(directory: str) -> list[str]:
    """What has to be made for `directory` to exist, innermost first. It raises if that cannot work."""
    missing = []
    while not os.path.lexists(directory):
        missing.append(directory)
        directory = os.path.dirname(directory)
    if not os.path.isdir(directory):
        raise BadInput(f"dest cannot be used: {quoted(directory)} is not a directory.")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise BadInput(f"dest cannot be used: {quoted(directory)} is not writable.")
    return missing


class Staging:
    def __init__(self, dest: str) -> None:
        self.dest = os.path.realpath(dest)
        self.changed = False
        self._missing = missing_directories(self.dest)
        self._home = f"{self.dest}/.sandbox-fetch-{os.urandom(6).hex()}"
        self.tree = f"{self._home}/new"
        self._nearest = os.path.dirname(self._missing[-1]) if self._missing else self.dest
        self._before = os.stat(self._nearest)

    def open(self) -> None:
        os.makedirs(self.dest, exist_ok=True)
        os.mkdir(self._home, 0o700)
        os.mkdir(self.tree)

    def merge(self, check: Callable[[], None]) -> None:
        moves: list[tuple[str, bool]] = []  # The path under dest, and whether it displaced something.
        times: dict[str, os.stat_result] = {}
        try:
            self._merge("", moves, times, check)
        except BaseException:
            for number, (path, displaced) in reversed(list(enumerate(moves))):
                if not os.path.lexists(self.tree + path):
                    os.rename(self.dest + path, self.tree + path)
                if displaced and os.path.lexists(f"{self._home}/{number}"):
                    os.rename(f"{self._home}/{number}", self.dest + path)
            for path, before in times.items():
                _restore_times(self.dest + path, before)
            raise
        self.changed = bool(moves or self._missing)

    def _merge(
        self, directory: str, moves: list[tuple[str, bool]], times: dict[str, os.stat_result], check: Callable[[], None]
    ) -> None:
        times[directory] = os.stat(self.dest + directory)
        for name in sorted(os.listdir(self.tree + directory)):
            check()
            path = f"{directory}/{name}"
            source, target = self.tree + path, self.dest + path
            new = os.lstat(source)
            old = os.lstat(target) if os.path.lexists(target) else None
            if old and stat.S_ISDIR(old.st_mode):
                if not stat.S_ISDIR(new.st_mode):
                    raise SandboxError(
                        f"{quoted(target)} is a directory, and a fetch does not replace one with a file."
                    )
                self._merge(path, moves, times, check)
            elif not (old and _same(source, new, target, old)):
                moves.append((path, old is not None))
                if old:  # A link is replaced like a file, never written through.
                    os.rename(target, f"{self._home}/{len(moves) - 1}")
                os.rename(source, target)

    def close(self) -> None:
        if os.path.lexists(self._home):
            shutil.rmtree(self._home)
        if not self.changed:
            with suppress(OSError):  # Someone else has put something there meanwhile.
                for directory in self._missing:
                    os.rmdir(directory)
            _restore_times(self._nearest, self._before)


def _same(source: str, new: os.stat_result, target: str, old: os.stat_result) -> bool:
    if new.st_mode != old.st_mode:
        return False
    if stat.S_ISLNK(new.st_mode):
        return os.readlink(source) == os.readlink(target)
    alike = (new.st_size, new.st_mtime_ns, new.st_nlink) == (old.st_size, old.st_mtime_ns, old.st_nlink)
    return alike and filecmp.cmp(source, target, shallow=False)


def _restore_times(path: str, before: os.stat_result) -> None:
    with suppress(PermissionError):  # Only its owner may.
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
