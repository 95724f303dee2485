# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Says which runs of sandbox_run are runs of the same job."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

_ROUNDS = 50_000  # Options and a loop's items can hold secrets, which a quick hash would open to guessing.


def job_id(options: Mapping[str, Any], host: str, task: str | None) -> str:
    """Return the job's id, from its name, or else from its `task`, or else from all of its options."""
    if (name := options.get("name")) is not None:
        return ascii([host, "name", str(name)])
    return ascii([host, "task", task] if task else [host, "options", slow_digest(sorted(options.items()))])


def slow_digest(value: object) -> str:
    return hashlib.pbkdf2_hmac("sha256", ascii(value).encode(), b"buildhost.sandbox", _ROUNDS).hex()
