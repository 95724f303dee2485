# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The archives in which pushed images pass between a pipeline's jobs. Each has what one job has added to its registry.

They have the layout of the registry's own storage, so a later job's registry takes them as they are. A job can write
anything there, so only well-formed links and blobs that match their digests are packed.
"""

from __future__ import annotations

import hashlib
import io
import posixpath
import re
import shutil
import tarfile
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO

from ..._base.errors import SandboxError, VerificationFailed
from ..._base.files.archive import Archive
from ..._base.files.pack import padding
from ..._base.units import MIB, format_size
from ..._core.engine.engine import Engine
from ..._core.resources.objects import Resource
from ..._sandbox.docker.registry import PUSHED, STORE
from ..._sandbox.docker.scripts import FRONT_UID
from .packing import LEAST_FREE

MOST_LINKS = 10_000
_TOP = f"{posixpath.basename(PUSHED)}/docker/registry/v2"
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_LINK = re.compile(
    rf"{_TOP}/repositories/(?=.{{,400}}$)(?P<repository>[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*){{0,9}})/"
    r"(_manifests/tags/(?P<tag>\w[\w.-]{0,127})/current|(_layers|_manifests/(?P<is_manifest>revisions))/sha256/"
    r"(?P<hex>[0-9a-f]{64}))/link",
    re.ASCII,
)


def _blob_name(digest: str) -> str:
    hexadecimal = digest.removeprefix("sha256:")
    return f"{_TOP}/blobs/sha256/{hexadecimal[:2]}/{hexadecimal}/data"


class RegistryArchives:
    """Those of the earlier jobs, in the order in which they are laid over each other."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._files: dict[str, tuple[str, int, int]] = {}  # Each one's archive, offset and size.
        for path in paths:
            with tarfile.open(path, "r:") as archive:
                self._files.update({each.name: (path, each.offset_data, each.size) for each in archive if each.isreg()})

    def size_of(self, digest: str) -> int | None:
        found = self._files.get(_blob_name(digest))
        return found and found[2]

    def chunks(self, digest: str) -> Iterator[bytes]:
        return self._content(_blob_name(digest))

    def _content(self, name: str) -> Iterator[bytes]:
        path, offset, size = self._files[name]
        with open(path, "rb") as file:
            file.seek(offset)
            yield from (file.read(min(MIB, size - start)) for start in range(0, size, MIB))

    def hand_to(self, engine: Engine, sidecar: Resource) -> None:
        """Copy them into a job's registry, and verify that."""
        for path in self._paths:
            with open(path, "rb") as file:
                engine.put_archive(sidecar, STORE, iter(partial(file.read, MIB), b""))
        for name in {path: name for name, (path, _, _) in self._files.items()}.values():  # One file of each archive.
            if not engine.stat(sidecar, f"{STORE}/{name}"):
                words = "the engine said that the pushed images were copied, but they are not there"
                raise VerificationFailed("put-archive", sidecar.name, 200, words)

    def pack_new(self, engine: Engine, sidecar: Resource, file: IO[bytes], most_bytes: int) -> dict[str, str]:
        """Write what a stopped job's registry has beyond these. Return the digest of each name that it has pushed."""
        directory = f"{STORE}/{_TOP}/repositories"
        links = engine.get_archive(sidecar, directory, _read_links) if engine.stat(sidecar, directory) else {}
        links = {
            name: digest
            for name, digest in links.items()
            if name not in self._files or b"".join(self._content(name)) != digest.encode()
        }
        writer = _Writer(file, most_bytes)
        for digest in (each for each in sorted(set(links.values())) if self.size_of(each) is None):
            engine.get_archive(sidecar, f"{STORE}/{_blob_name(digest)}", partial(writer.copy_blob, digest))
        for name, digest in links.items():
            writer.add_link(name, digest)
        file.write(bytes(2 * tarfile.BLOCKSIZE))
        return {image: digest for name, digest in links.items() if (image := _image_name(name, digest))}


def _read_links(stream: io.BufferedReader) -> dict[str, str]:
    archive, links = Archive(stream), {}
    for entry in archive:
        if (link := _LINK.fullmatch(f"{_TOP}/{entry.name}")) and entry.isreg() and entry.size < tarfile.BLOCKSIZE:
            archive.copy_content(entry, content := io.BytesIO())
            digest = content.getvalue().decode(errors="replace")
            if _DIGEST.fullmatch(digest) and digest.endswith(link["hex"] or ""):
                links[link.string] = digest
        if len(links) > MOST_LINKS:
            raise SandboxError(f"The registry has more than {MOST_LINKS} tags, manifests and layers.")
    return links


def _image_name(link_name: str, digest: str) -> str | None:
    link = _LINK.fullmatch(link_name)
    if not (link and (link["tag"] or link["is_manifest"])):
        return None
    return link["repository"] + (f":{link['tag']}" if link["tag"] else f"@{digest}")


class _Writer:
    def __init__(self, file: IO[bytes], most_bytes: int) -> None:
        self._file = file
        self._most_bytes = most_bytes
        self._directories = {""}
        self._hash = hashlib.sha256()

    def add_link(self, name: str, digest: str) -> None:
        self._begin(name, tarfile.REGTYPE, len(digest))
        self._file.write(digest.encode() + padding(len(digest)))

    def copy_blob(self, digest: str, stream: io.BufferedReader) -> None:
        archive, self._hash = Archive(stream), hashlib.sha256()
        entry = next(iter(archive), None)
        if entry and entry.isreg():
            self._begin(_blob_name(digest), tarfile.REGTYPE, entry.size)
            archive.copy_content(entry, self)  # type: ignore[arg-type]
            self._file.write(padding(entry.size))
        if not (entry and entry.isreg() and f"sha256:{self._hash.hexdigest()}" == digest):
            raise SandboxError(f"The blob {digest} does not match its digest.")

    def write(self, data: bytes) -> None:
        self._hash.update(data)
        self._file.write(data)

    def _begin(self, name: str, kind: bytes, size: int = 0) -> None:
        if (parent := posixpath.dirname(name)) not in self._directories:  # The engine would make it for root.
            self._directories.add(parent)
            self._begin(parent, tarfile.DIRTYPE)
        if self._file.tell() + size > self._most_bytes:
            raise SandboxError(f"There is more than {format_size(self._most_bytes)} (max_size).")
        if size > shutil.disk_usage(self._file.name).free - LEAST_FREE:
            raise SandboxError("The host has no room for them in staging_dir.")
        entry = tarfile.TarInfo(name)
        entry.type, entry.size, entry.mode, entry.uid, entry.gid = kind, size, 0o755, FRONT_UID, FRONT_UID
        self._file.write(entry.tobuf(tarfile.GNU_FORMAT))
