# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What to run in a sandbox, when it has to end, and where its output goes."""

from __future__ import annotations

from typing import NamedTuple

from .._text.secrets import Secrets
from .script import Script


class Command(NamedTuple):
    argv: list[str]
    chdir: str | None
    env: dict[str, str]
    user: str | None
    stdin: bytes | None
    strip_empty_ends: bool
    timeout: float
    max_output: int
    log_path: str | None
    max_log: int
    stop_grace: float
    script: Script | None  # What `argv` was made from, if it was.
    secrets: dict[str, str]
    masked: Secrets  # Its own, and in a job those of the other steps, which they may have left in a file.

    def sensitive_values(self) -> list[str]:
        return [*self.env.values(), (self.stdin or b"").decode(errors="replace")]
