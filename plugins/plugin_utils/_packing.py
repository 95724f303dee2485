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

_PLUGINS = Path(__file__).parents[1]
_ENDINGS = "-ZIP_DEFLATED", "-ZIP_DEFLATED-none"  # Of a payload's name, before ansible-core 2.19 and since.
_DIGEST_SIZE = hashlib.sha256().digest_size


@contextmanager
def reusing_payload(module: str) -> Iterator[None]:
    """Ansible keeps a packed module until its run ends. This carries it over to the next. It holds no options."""
    names = [f"ansible_collections.buildhost.sandbox.plugins.modules.{module}{ending}" for ending in _ENDINGS]
    of_this_run = Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache")  # type: ignore[attr-defined]
    stored = Path(constants.ANSIBLE_HOME, "buildhost.sandbox")  # type: ignore[attr-defined]
    if any((of_this_run / name).exists() for name in names):
        yield
        return
    sources = _sources()
    is_restored = any(_restore(stored / name, of_this_run / name, sources) for name in names)
    yield
    if not is_restored and sources == _sources():
        for name in names:
            with suppress(OSError):  # A home that cannot be written only costs time.
                payload = (of_this_run / name).read_bytes()
                stored.mkdir(mode=0o700, parents=True, exist_ok=True)
                (stored / name).write_bytes(hashlib.sha256(sources + payload).digest() + payload)


def _restore(stored: Path, target: Path, sources: bytes) -> bool:
    """The digest tells both a payload of other sources and a half-written one."""
    with suppress(OSError):
        content = stored.read_bytes()
        digest, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
        if digest == hashlib.sha256(sources + payload).digest():
            target.parent.mkdir(exist_ok=True)
            part = target.with_name(f"part-{os.getpid()}")  # Another worker may be reading the target.
            part.write_bytes(payload)
            part.rename(target)
            return True
    return False


def _sources() -> bytes:
    """A digest of all that a payload is made from."""
    digest = hashlib.sha256(repr((sys.version, release.__version__, os.path.getmtime(release.__file__))).encode())
    for path in sorted((*_PLUGINS.glob("modules/*.py"), *_PLUGINS.glob("module_utils/**/*.py"))):
        digest.update(bytes(path) + path.read_bytes())
    return digest.digest()
