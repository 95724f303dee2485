# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Records what a job's run has written into dest, so that its next run can remove that and nothing else.

docs/labels-and-report.md has the stored format. All state is on disk, so that a watchdog can finish a run.
"""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from ..errors import SandboxError
from ..text.display import quoted
from .tree_lock import TreeLock
from .unpack import RECORDS

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_IS_DIRECTORY = "d"

Check = Callable[[], None]
Entries = dict[str, set[tuple[int, str]]]  # For each path, the owner of each record that lists it, and its stamp there.


class RunRecord:
    """The records of one job in one dest. The caller of `merging` and `make_way` holds the lock on dest."""

    def __init__(self, dest: str, job: str) -> None:
        self._dest = os.path.realpath(dest)
        self._name = hashlib.sha256(job.encode(errors="backslashreplace")).hexdigest()[:32]
        self._has_begun = False
        self._earlier: Entries = {}

    def begin(self) -> None:
        """Make the last run's record an earlier one. Only the first call does anything."""
        if not self._has_begun:
            with self._naming_the_path(), suppress(FileNotFoundError, NotADirectoryError), self._open(RECORDS) as fd:
                os.rename(self._name, f"{self._name}.{os.urandom(6).hex()}", src_dir_fd=fd, dst_dir_fd=fd)
            self._has_begun, self._earlier = True, _read(self._dest, self._is_earlier)

    def spare(self, is_spared: Callable[[str], bool], check: Check) -> None:
        """Make this run's record list the chosen files of earlier runs, so that they stay. Call `begin` first."""
        stamps = {}
        for path in filter(is_spared, self._earlier):
            check()
            if (info := self._look(path)) and not stat.S_ISDIR(info.st_mode) and _lists(self._earlier, path, info):
                stamps.update({each: _IS_DIRECTORY for each in _up(path) if each in self._earlier})
                stamps[path] = _stamps(info)[0]
        if stamps:
            self.write(stamps)

    def make_way(self, listing: Mapping[str, bool], check: Check) -> bool:
        """Remove what earlier runs left where this run has a file for a directory, or a directory for a file."""
        self.begin()
        clashes = {
            path
            for path, is_dir in listing.items()
            if any((stamp == _IS_DIRECTORY) != is_dir for _, stamp in self._earlier.get(path, ()))
        }
        if not clashes:
            return False
        return self._remove({path: each for path, each in self._earlier.items() if clashes & set(_up(path))}, check)

    @contextmanager
    def merging(self, listing: Mapping[str, bool], *, adds_only: bool) -> Iterator[None]:
        """Record the paths of `listing` that the block writes, and those that a job had written before.

        A file of the user's that arrives as it is stays the user's. With `adds_only`, so does one that is replaced.
        """
        self.begin()
        others, before = _Claims(lambda name: not self._is_earlier(name)), {p: self._look(p) for p in listing}
        from_a_job = {
            path
            for path, info in before.items()
            if info and (_lists(self._earlier, path, info) or others.has(f"{self._dest}/{path}", info))
        }
        yield
        stamps = {}
        for path, old in before.items():
            new = self._look(path)
            if new and (not old or path in from_a_job or not (adds_only or _is_untouched(old, new))):
                stamps[path] = _stamps(new)[0]
        if stamps:
            self.write(stamps)

    def write(self, stamps: Mapping[str, str]) -> None:
        """Add paths to this run's record."""
        with self._naming_the_path():
            with suppress(FileExistsError):
                os.mkdir(f"{self._dest}/{RECORDS}")
                with suppress(OSError), self._open(RECORDS) as fd:  # Whoever shares dest has to share its records.
                    os.fchmod(fd, stat.S_IMODE(os.stat(self._dest).st_mode))
            with self._open(RECORDS) as fd:
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
                with open(os.open(self._name, flags, 0o644, dir_fd=fd), "w") as file:
                    file.writelines(json.dumps(entry, separators=(",", ":")) + "\n" for entry in stamps.items())

    def remove_earlier_runs(self, check: Check) -> bool:
        """Remove the earlier records, and what only they list. Return whether that has changed dest."""
        if not any(map(self._is_earlier, _names(self._dest))):
            return False
        with self._naming_the_path(), closing(TreeLock(self._dest, check)) as lock:
            lock.acquire()
            changed = self._remove(_read(self._dest, self._is_earlier), check)
            for name in filter(self._is_earlier, _names(self._dest)):
                with self._open(RECORDS) as fd:
                    os.unlink(name, dir_fd=fd)
            with suppress(OSError):
                os.rmdir(f"{self._dest}/{RECORDS}")
        return changed

    def _is_earlier(self, name: str) -> bool:
        return name.startswith(f"{self._name}.")

    def _remove(self, entries: Entries, check: Check) -> bool:
        claims, changed = _Claims(lambda name: not self._is_earlier(name)), False
        for path in sorted(entries, reverse=True):  # A directory comes after all that is in it.
            check()
            directory, _, name = path.rpartition("/")
            with suppress(FileNotFoundError, NotADirectoryError), self._open(directory) as fd:
                info = os.lstat(name, dir_fd=fd)
                if not _lists(entries, path, info) or claims.has(f"{self._dest}/{path}", info):
                    continue
                if not stat.S_ISDIR(info.st_mode):
                    os.unlink(name, dir_fd=fd)
                    changed = True
                    continue
                with suppress(OSError):  # It holds something that stays.
                    os.rmdir(name, dir_fd=fd)
                    changed = True
        return changed

    def _look(self, path: str) -> os.stat_result | None:
        directory, _, name = path.rpartition("/")
        with suppress(OSError), self._open(directory) as fd:
            return os.lstat(name, dir_fd=fd)
        return None

    @contextmanager
    def _open(self, directory: str) -> Iterator[int]:
        """Yield a descriptor of a directory below dest. A link on the way counts as no directory."""
        fd = os.open(self._dest, _DIRECTORY)
        try:
            for part in filter(None, directory.split("/")):
                fd, above = os.open(part, _DIRECTORY, dir_fd=fd), fd
                os.close(above)
            yield fd
        finally:
            os.close(fd)

    @contextmanager
    def _naming_the_path(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SandboxError(
                f"The files of this job's runs in {quoted(self._dest)} cannot be kept apart: "
                f"{quoted(error.filename or RECORDS)} cannot be changed: {error.strerror}."
            ) from error


class _Claims:
    """What the chosen records list, in any directory above a path, as one job's dest may lie in another's."""

    def __init__(self, is_chosen: Callable[[str], bool]) -> None:
        self._is_chosen = is_chosen
        self._read: dict[str, Entries] = {}

    def has(self, path: str, info: os.stat_result) -> bool:
        for directory in _up(path.rpartition("/")[0]):
            if directory not in self._read:
                self._read[directory] = _read(directory, self._is_chosen)
            if _lists(self._read[directory], path[len(directory) + 1 :], info):
                return True
        return False


def _up(path: str) -> Iterator[str]:
    """Yield the path, and each directory above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def _stamps(info: os.stat_result) -> list[str]:
    """Return the stamps that the file matches, beginning with the one to record."""
    if stat.S_ISDIR(info.st_mode):
        return [_IS_DIRECTORY]
    # A file's ctime also changes when another of its hard links is removed, so such a file goes by its inode.
    ends = [f"c{info.st_ctime_ns}", f"i{info.st_ino}"]
    return [f"{info.st_size} {info.st_mtime_ns} {end}" for end in (ends if info.st_nlink == 1 else reversed(ends))]


def _lists(entries: Entries, path: str, info: os.stat_result) -> bool:
    """Whether a record lists the file as it is. No user's record can speak for another user's file."""
    return path in entries and any((info.st_uid, stamp) in entries[path] for stamp in _stamps(info))


def _is_untouched(old: os.stat_result, new: os.stat_result) -> bool:
    if stat.S_ISDIR(new.st_mode):
        return stat.S_ISDIR(old.st_mode)
    return (old.st_ino, old.st_size, old.st_mtime_ns) == (new.st_ino, new.st_size, new.st_mtime_ns)


def _names(dest: str) -> list[str]:
    with suppress(OSError):
        return [] if os.path.islink(f"{dest}/{RECORDS}") else os.listdir(f"{dest}/{RECORDS}")
    return []


def _read(dest: str, is_chosen: Callable[[str], bool]) -> Entries:
    """Return what the chosen records list. A line that is damaged, or leads outside dest, lists nothing."""
    entries: Entries = {}
    for name in filter(is_chosen, _names(dest)):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(OSError), open(os.open(f"{dest}/{RECORDS}/{name}", flags), "rb") as file:
            owner = os.fstat(file.fileno()).st_uid
            for line in file:
                with suppress(ValueError, TypeError, AttributeError, RecursionError):
                    path, stamp = json.loads(line)
                    if "\0" not in path and not {"", ".", "..", RECORDS} & set(path.split("/")):
                        entries.setdefault(path, set()).add((owner, stamp))
    return entries
