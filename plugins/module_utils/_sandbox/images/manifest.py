# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads an image from a registry's blobs, and writes it as an archive that an engine loads. A stranger has made it."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import platform
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from ..._base.errors import PreconditionFailed
from ..._base.files.archive import Archive, BrokenArchive
from ..._base.files.pack import padding, small_archive
from ..._base.units import MIB
from ..._base.workspace import Entry
from ..disk.space import LEAST_PER_FILE, Amount

_LARGEST_JSON = 4 * MIB
_MOST_LAYERS = 127
_GZIP = b"\x1f\x8b"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_SETTINGS = ("Cmd", "Entrypoint", "Env", "ExposedPorts", "User", "Volumes", "WorkingDir")


class Blobs(Protocol):
    def size_of(self, digest: str) -> int | None: ...

    def chunks(self, digest: str) -> Iterator[bytes]: ...


class StoredImage(NamedTuple):
    blobs: Blobs
    layers: list[str]
    config: dict[str, Any]  # Only what a container needs.

    def verify_layers(self, check: Callable[[Amount], None]) -> None:
        """Read every layer, and tell `check` how much they have unpacked to so far.

        An engine that has a layer already takes that on the config's word, even if it is a private image's.
        """
        size = files = 0

        def checked(chunks: Iterator[bytes]) -> Iterator[bytes]:
            for chunk in chunks:
                check(Amount(size, files))
                yield chunk

        for digest, promised in zip(self.layers, self.config["rootfs"]["diff_ids"]):
            size += self.blobs.size_of(digest) or 0  # The engine first makes a copy.
            try:
                layer = _Unpacked(checked(self.blobs.chunks(digest)))
                for entry in layer.entries():
                    size, files = size + max(entry.size, LEAST_PER_FILE), files + 1
                    check(Amount(size, files))
            except (OSError, EOFError, zlib.error, BrokenArchive) as error:
                raise PreconditionFailed(f"its layer {digest} is not a tar, plain or gzipped") from error
            if layer.digest != promised:
                raise PreconditionFailed(f"its layer {digest} is not the one that its config names")

    def archive(self, name: str, labels: Mapping[str, str]) -> Iterator[bytes]:
        """Yield it as `docker save` would, under this name and with only these labels."""
        config = json.dumps({**self.config, "config": {**self.config["config"], "Labels": labels}}).encode()
        files = {digest: f"{digest.removeprefix('sha256:')}.tar" for digest in self.layers}
        config_file = f"{hashlib.sha256(config).hexdigest()}.json"
        for digest, file in files.items():
            entry = tarfile.TarInfo(file)
            entry.size = self.blobs.size_of(digest) or 0
            yield entry.tobuf(tarfile.GNU_FORMAT)
            yield from self.blobs.chunks(digest)
            if zeros := padding(entry.size):
                yield zeros
        manifest = [{"Config": config_file, "RepoTags": [name], "Layers": [files[each] for each in self.layers]}]
        small = {config_file: config, "manifest.json": json.dumps(manifest).encode()}
        yield small_archive([Entry(file, 0o644, 0, 0, content) for file, content in small.items()])


def read_image(blobs: Blobs, digest: str, created: str) -> StoredImage:
    """Raise PreconditionFailed, with the end of a sentence, unless the manifest is that of an image for this host."""
    architecture = _ARCHITECTURES.get(platform.machine(), platform.machine())
    ours = {"os": "linux", "architecture": architecture}
    try:
        manifest = _document(blobs, digest)
        if "manifests" in manifest:
            fit = [each for each in manifest["manifests"] if ours.items() <= each.get("platform", {}).items()]
            if not fit:
                raise PreconditionFailed(f"it has no variant for linux/{architecture}")
            manifest = _document(blobs, fit[0]["digest"])
        config, layers = _document(blobs, manifest["config"]["digest"]), [each["digest"] for each in manifest["layers"]]
        settings, diff_ids = config.get("config") or {}, list(config["rootfs"]["diff_ids"])
        if not 0 < len(layers) == len(diff_ids) <= _MOST_LAYERS or None in map(blobs.size_of, layers):
            raise PreconditionFailed(f"it lacks a layer, or has more than {_MOST_LAYERS}")
        if not ours.items() <= config.items():
            raise PreconditionFailed(f"it is not for linux/{architecture}")
        kept = {key: settings[key] for key in _SETTINGS if key in settings}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise PreconditionFailed("its manifest or its config is not that of an image") from error
    rootfs = {"type": "layers", "diff_ids": diff_ids}
    return StoredImage(blobs, layers, {**ours, "created": created, "config": kept, "rootfs": rootfs})


def _document(blobs: Blobs, digest: str) -> Any:
    if not 0 < (blobs.size_of(digest) or 0) <= _LARGEST_JSON:
        raise ValueError(digest)
    return json.loads(b"".join(blobs.chunks(digest)))


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class _Unpacked:
    """A layer's tar, which is hashed as it is read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        raw = io.BufferedReader(_Chunks(chunks), MIB)
        self._stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
        self._hash = hashlib.sha256()

    @property
    def digest(self) -> str:
        return f"sha256:{self._hash.hexdigest()}"

    def entries(self) -> Iterator[tarfile.TarInfo]:
        if any(self._stream.peek(1)[:1]):  # A layer that changes nothing has only the end of a tar.
            yield from Archive(self)  # type: ignore[arg-type]
        if any(self.read(MIB)) or self.read(1):
            raise BrokenArchive("it goes on after its end")

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._hash.update(data)
        return data
