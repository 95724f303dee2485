# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What the controller keeps from one run to the next, to save time. None of it is needed, and it holds no options."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path

from ansible import constants

DIRECTORY = Path(constants.ANSIBLE_HOME, "buildhost.sandbox")  # type: ignore[attr-defined]

_DIGEST_SIZE = hashlib.sha256().digest_size


def load(path: Path, made_from: bytes) -> bytes | None:
    """The digest tells both a file that was made from something else and a half-written one."""
    with suppress(OSError):
        stored = path.read_bytes()
        digest, content = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
        if digest == hashlib.sha256(made_from + content).digest():
            return content
    return None


def save(path: Path, made_from: bytes, content: bytes) -> None:
    with suppress(OSError):  # A home that cannot be written only costs time.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(made_from + content).digest() + content)
