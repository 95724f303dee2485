# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes Ansible's packing of a module quicker. It parses every file of the payload, which outlasts a small job."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ansible import constants, release

from . import _store

_PLUGINS = Path(__file__).parents[1]
_ENDINGS = "-ZIP_DEFLATED", "-ZIP_DEFLATED-none"  # Of a payload's name, before ansible-core 2.19 and since.


@contextmanager
def reusing_payload(module: str) -> Iterator[None]:
    """Ansible keeps a packed module until its run ends. This carries it over to the next. It holds no options."""
    if _payload_of_this_run(module):
        yield
        return
    sources = _sources()
    is_restored = any(_restore(path, sources) for path in _cache_paths(module))
    yield
    if not is_restored and (payload := _payload_of_this_run(module)) and sources == _sources():
        _store.save(_store.DIRECTORY / payload.name, sources, payload.read_bytes())


def reused_payload(module: str) -> Path | None:
    """This run's copy of a module that an earlier run has packed."""
    payload = _payload_of_this_run(module)
    return payload if payload and _reuse_mark(payload).exists() else None


def _reuse_mark(payload: Path) -> Path:
    return payload.with_name(f"{payload.name}-reused")


def _payload_of_this_run(module: str) -> Path | None:
    return next(filter(Path.exists, _cache_paths(module)), None)


def _cache_paths(module: str) -> list[Path]:
    cache = Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache")  # type: ignore[attr-defined]
    return [cache / f"ansible_collections.buildhost.sandbox.plugins.modules.{module}{ending}" for ending in _ENDINGS]


def _restore(target: Path, sources: bytes) -> bool:
    with suppress(OSError):
        if payload := _store.load(_store.DIRECTORY / target.name, sources):
            target.parent.mkdir(exist_ok=True)
            part = target.with_name(f"part-{os.getpid()}")  # Another worker may be reading the target.
            part.write_bytes(payload)
            _reuse_mark(target).touch()
            part.rename(target)
            return True
    return False


def _sources() -> bytes:
    """A digest of all that a payload is made from."""
    digest = hashlib.sha256(repr((sys.version, release.__version__, os.path.getmtime(release.__file__))).encode())
    for path in sorted((*_PLUGINS.glob("modules/*.py"), *_PLUGINS.glob("module_utils/**/*.py"))):
        digest.update(bytes(path) + path.read_bytes())
    return digest.digest()
