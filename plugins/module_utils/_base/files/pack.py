# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Writes tar streams: of files on this machine, of new directories, or of another archive's entries."""

from __future__ import annotations

import os
import posixpath
import stat
import tarfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from ..errors import SandboxError
from ..text.display import quoted
from ..units import MIB
from ..workspace import DEEPEST, Entry
from .archive import Archive
from .patterns import Parts, Rules

_LATEST_NS = 2**33 * 10**9  # The engines cannot set a time after the year 2262.
_END = bytes(2 * tarfile.BLOCKSIZE)


@dataclass
class Packed:
    """What a packer has sent."""

    files: int = 0
    bytes: int = 0
    left_out: int = 0
    first_left_out: str = ""
    last: str = ""  # The name of the last entry.
    newest: str = ""  # The name of the newest file, which is the most likely to differ from an earlier copy.
    newest_size: int = 0
    newest_mtime: float = 0


def small_archive(entries: Sequence[Entry]) -> bytes:
    pieces = []
    for name, mode, uid, gid, content in entries:
        kind, data = tarfile.DIRTYPE if content is None else tarfile.REGTYPE, content or b""
        pieces += [_header(name, kind, mode, time.time_ns(), uid, gid, len(data)), data, padding(len(data))]
    return b"".join(pieces) + _END


def archive_below(top: str, entries: Sequence[Entry]) -> bytes:
    """Return the archive to unpack in `top`, for entries that are named by their absolute paths."""
    return small_archive([each._replace(name=posixpath.relpath(each.name, top)) for each in entries])


def directories(names: Sequence[str], uid: int, gid: int) -> bytes:
    """Return an archive of just these directories."""
    return small_archive([Entry(name, 0o755, uid, gid) for name in names])


def repack(archive: Archive, out: IO[bytes]) -> None:
    """Write the archive's entries to `out`, with only the attributes that a fetch keeps. Sparse files are filled in."""
    for member in archive:
        plain = tarfile.TarInfo(member.name)
        plain.type, plain.size = (tarfile.REGTYPE, member.size) if member.isreg() else (member.type, 0)
        plain.mode, plain.mtime, plain.linkname = member.mode, member.mtime, member.linkname
        if not (member.isreg() or member.isdir() or member.issym() or member.islnk()):
            plain.type = tarfile.FIFOTYPE  # Every special file is refused alike.
        out.write(plain.tobuf(tarfile.PAX_FORMAT))
        if plain.size:
            archive.copy_content(member, out)
            out.write(padding(plain.size))
    out.write(_END)


class Packer:
    """Packs files and links, but no devices, FIFOs or sockets. With `mtime`, every entry gets that time."""

    def __init__(self, uid: int, gid: int, exclude: Rules, mtime: int | None = None) -> None:
        self.packed = Packed()
        self._owner = uid, gid
        self._exclude = exclude
        self._mtime = mtime
        self._first_names: dict[tuple[int, int], str] = {}

    def chunks(self, src: str, name: str, new_directories: Sequence[str], *, contents: bool) -> Iterator[bytes]:
        """Yield an archive in which `src` is called `name`. With `contents`, it has no entry for `src` itself."""
        pending = bytearray()
        try:
            for piece in self._archive(src, name, new_directories, contents):
                if len(piece) >= MIB:
                    yield from filter(None, (bytes(pending), piece))
                    pending.clear()
                    continue
                pending += piece
                if len(pending) >= MIB // 8:
                    yield bytes(pending)
                    pending.clear()
        except OSError as error:
            raise SandboxError(f"{quoted(error.filename or src)} cannot be read: {error.strerror}.") from error
        yield bytes(pending) + _END

    def _archive(self, src: str, name: str, new_directories: Sequence[str], contents: bool) -> Iterator[bytes]:
        for self.packed.last in new_directories:
            yield _header(self.packed.last, tarfile.DIRTYPE, 0o755, time.time_ns(), *self._owner)
        info = os.stat(src)
        if not contents:
            yield from self._entry(src, name, info)
        if stat.S_ISDIR(info.st_mode):
            yield from self._tree(src.rstrip("/"), f"{name}/" if name else "", ())

    def _tree(self, directory: str, prefix: str, relative: Parts) -> Iterator[bytes]:
        if len(relative) > DEEPEST:
            raise SandboxError(f"src is more than {DEEPEST} directories deep at {quoted('/'.join(relative))}.")
        for name in sorted(os.listdir(f"{directory}/")):
            path, parts = f"{directory}/{name}", (*relative, name)
            info = os.lstat(path)
            is_dir = stat.S_ISDIR(info.st_mode)
            if not self._exclude.match(parts, is_dir) or (is_dir and self._holds_an_exception(path, parts)):
                yield from self._entry(path, prefix + "/".join(parts), info)
                if is_dir:
                    yield from self._tree(path, prefix, parts)

    def _holds_an_exception(self, directory: str, relative: Parts) -> bool:
        """Return whether a ! has taken something in this excluded directory back."""
        if len(relative) > DEEPEST or not self._exclude.may_differ_below(relative):
            return False
        with os.scandir(directory) as entries:
            found = [(each.path, (*relative, each.name), each.is_dir(follow_symlinks=False)) for each in entries]
        return any(
            not self._exclude.match(parts, is_dir) or (is_dir and self._holds_an_exception(path, parts))
            for path, parts, is_dir in found
        )

    def _entry(self, path: str, name: str, info: os.stat_result, data: bytes | None = None) -> Iterator[bytes]:
        """Yield one entry. `data` stands in for a file's content."""
        kind, size, link, packed = tarfile.REGTYPE, 0, "", self.packed
        mtime_ns = min(max(info.st_mtime_ns, 0), _LATEST_NS) if self._mtime is None else self._mtime * 10**9
        if stat.S_ISDIR(info.st_mode):
            kind = tarfile.DIRTYPE
        elif stat.S_ISLNK(info.st_mode):
            kind, link = tarfile.SYMTYPE, os.readlink(path)
        elif not stat.S_ISREG(info.st_mode):
            packed.left_out, packed.first_left_out = packed.left_out + 1, packed.first_left_out or path
            return
        elif info.st_nlink > 1 and (first := self._first_names.setdefault((info.st_dev, info.st_ino), name)) != name:
            kind, link = tarfile.LNKTYPE, first
        else:
            size = info.st_size if data is None else len(data)
            if mtime_ns / 1e9 >= packed.newest_mtime:
                packed.newest, packed.newest_size, packed.newest_mtime = name, size, mtime_ns / 1e9
        packed.last = name
        packed.files += kind != tarfile.DIRTYPE
        packed.bytes += size
        yield _header(name, kind, stat.S_IMODE(info.st_mode), mtime_ns, *self._owner, size, link)
        if size:
            yield from file_content(path, size) if data is None else [data]
            yield padding(size)


def file_content(path: str, size: int) -> Iterator[bytes]:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        left = size
        while left:
            data = os.read(fd, min(left, MIB))
            if not data:
                raise SandboxError(f"{quoted(path)} got shorter while it was being copied.")
            left -= len(data)
            yield data
    finally:
        os.close(fd)


def padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def _header(
    name: str, kind: bytes, mode: int, mtime_ns: int, uid: int, gid: int, size: int = 0, link: str = ""
) -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.uid, member.gid, member.size, member.linkname = kind, mode, uid, gid, size, link
    seconds, fraction = divmod(mtime_ns, 10**9)
    member.mtime = seconds
    if fraction:  # make compares times to the nanosecond.
        member.pax_headers = {"mtime": f"{seconds}.{fraction:09d}"}
    return member.tobuf(tarfile.PAX_FORMAT)
