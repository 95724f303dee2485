# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Packs a job's artifacts and caches as GitLab Runner picks them, straight from the engine's archives."""

from __future__ import annotations

import io
import posixpath
import shutil
import tarfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from ..._base.errors import OutOfDisk, PreconditionFailed, SandboxError
from ..._base.files.archive import Archive
from ..._base.files.options import FetchLimits
from ..._base.files.patterns import Parts, Patterns, alternatives, fixed_start, outermost
from ..._base.text.display import quoted
from ..._base.units import MIB, format_size
from ..._base.workspace import DEEPEST, REPO
from ..._core.engine.engine import Engine
from ..._core.resources.objects import Container
from ..._job.transfer import lstat, resolve
from .request import Output
from .tree import TOP, TreeWriter

LEAST_FREE = 256 * MIB  # This much of the host's disk is never taken.


def _patterns(texts: Sequence[str]) -> list[Parts]:
    spellings = (spelling for each in texts for spelling in alternatives(each))
    return [tuple(part for part in each.split("/") if part not in ("", ".")) for each in spellings]


def _below_top(name: str) -> Parts:
    return tuple(filter(None, name.split("/")[1:]))


def names_in(path: str) -> set[Parts]:
    with open(path, "rb") as file:
        return {_below_top(entry.name) for entry in Archive(file)}


@contextmanager
def new_archive(path: str, what: str, complaints: list[Any]) -> Iterator[IO[bytes]]:
    """Yield a new file. If `what` is over a limit or malformed, that ends the block and is added to `complaints`."""
    try:
        with open(path, "xb") as file:
            yield file
    except OSError as error:
        raise OutOfDisk(f"The job's files cannot be kept in staging_dir: {error.strerror}.") from error
    except SandboxError as error:
        if type(error) is not SandboxError:
            raise
        complaints.append(f"{what} could not be kept. {error}")


class Packer:
    """Packs one output into `file`. With `untracked`, it also takes all that is not in `tracked`."""

    def __init__(
        self,
        engine: Engine,
        main: Container,
        output: Output,
        file: IO[bytes],
        limits: FetchLimits,
        tracked: Collection[Parts],
    ) -> None:
        self._engine = engine
        self._main = main
        self._file = file
        self._writer = TreeWriter(file)
        self._limits = limits
        self._tracked = tracked
        self._wants_untracked = output.untracked
        wanted = _patterns(output.paths)
        self._starts = [()] if output.untracked else outermost({fixed_start(each) for each in wanted})
        self._wanted, self._excluded = Patterns(wanted), Patterns(_patterns(output.exclude))
        self._has_exceptions = bool(output.exclude)
        self._taken_whole: Parts | None = None
        self._files: set[Parts] = set()
        self._room = 0

    def pack(self) -> str:
        """Return the name of the archive's last entry, which is empty if nothing has matched."""
        for start in self._starts:
            self._pack_below(start)
        return self._writer.close()

    def _pack_below(self, start: Parts) -> None:
        try:
            parent = resolve(self._engine, self._main, posixpath.join(REPO, *start[:-1]))
        except PreconditionFailed:  # The path leads through a file, or out of the workspace.
            return
        if not (parent.exists and parent.is_dir):
            return
        if parent.path != posixpath.join(REPO, *start[:-1]):
            self._writer.assume(start[:-1])
        path = posixpath.join(parent.path, *start[-1:])
        if not (info := lstat(self._engine, self._main.resource, path)):
            return
        if info.link_target is None:
            self._read(path, start)
        elif self._wanted.covering(start):  # Podman would follow a link that is asked for by name.
            self._read(parent.path, start[:-1], only=start)
        else:  # The link is the start of a pattern.
            self._read_through_link(path, start)

    def _read_through_link(self, path: str, start: Parts) -> None:
        try:
            target = resolve(self._engine, self._main, path)
        except PreconditionFailed:
            return
        if target.exists and target.is_dir:
            self._writer.assume(start)
            self._read(target.path, start)

    def _read(self, path: str, place: Parts, only: Parts | None = None) -> None:
        unlinked = self._engine.get_archive(self._main.resource, path, partial(self._copy, place, only))
        for parts in unlinked:
            self._read(posixpath.join(path, *parts[len(place) :]), parts)

    def _copy(self, place: Parts, only: Parts | None, stream: io.BufferedReader) -> list[Parts]:
        """Copy the wanted entries. Return the hard links whose content was left out with another name."""
        archive, unlinked = Archive(stream), []
        for entry in archive:
            parts = (*place, *_below_top(entry.name))
            if not (parts and only in (None, parts) and self._is_wanted(parts, entry)):
                continue
            if entry.islnk():
                if (original := (*place, *_below_top(entry.linkname))) not in self._files:
                    unlinked.append(parts)
                    continue
                entry.linkname = "/".join((TOP, *original))
            self._count(parts, entry.size if entry.isreg() else 0)
            try:
                self._writer.add(parts, entry, partial(archive.copy_content, entry))
            except OSError as error:  # On this thread, it would be blamed on the engine.
                raise SandboxError(f"{quoted(self._file.name)} cannot be written: {error.strerror}.") from error
            if entry.isreg():
                self._files.add(parts)
            if only:
                break
        return unlinked

    def _is_wanted(self, parts: Parts, entry: tarfile.TarInfo) -> bool:
        if ".." in parts or not (entry.isreg() or entry.isdir() or entry.issym() or entry.islnk()):
            return False
        whole = self._taken_whole
        is_named = whole is not None and parts[: len(whole)] == whole
        if not is_named and (is_named := bool(self._wanted.covering(parts))):
            self._taken_whole = parts
        is_untracked = self._wants_untracked and not (entry.isdir() or parts[0] == ".git" or parts in self._tracked)
        return (is_named or is_untracked) and not (self._has_exceptions and self._excluded.matching(parts))

    def _count(self, parts: Parts, size: int) -> None:
        limits = self._limits
        limits.used_files, limits.used_size = limits.used_files + 1, limits.used_size + size
        if limits.used_files > limits.files:
            raise SandboxError(f"There are more than {limits.files} entries (max_files).")
        if limits.used_size > limits.size:
            raise SandboxError(f"There is more than {format_size(limits.size)} (max_size).")
        if len(parts) > DEEPEST:
            raise SandboxError(f"A path is over {DEEPEST} directories deep: {quoted('/'.join(parts))}.")
        if (needed := size + 4 * tarfile.BLOCKSIZE) > self._room:  # Other jobs write too, so it is measured anew.
            self._room = min(shutil.disk_usage(self._file.name).free - LEAST_FREE, max(needed, LEAST_FREE // 8))
            if needed > self._room:
                raise SandboxError(f"The host has no room for {quoted('/'.join(parts))} in staging_dir.")
        self._room -= needed
