# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What to run in a sandbox, when it has to end, and where its output goes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import IO, NamedTuple, Protocol

from .._text.secrets import Secrets
from .live import LiveFeed
from .script import Script


class Log(Protocol):
    """A file that commands append their output to."""

    path: str

    def open(self) -> IO[bytes]: ...


class Title(NamedTuple):
    """What a step is called in the log and in live output."""

    label: str  # Beside each line.
    heading: str  # Before and after the output.
    may_fail: bool


class Command(NamedTuple):
    argv: list[str]
    timeout: float
    chdir: str | None = None
    env: Mapping[str, str] = {}
    user: str | None = None
    stdin: bytes | None = None
    strip_empty_ends: bool = False
    max_output: int = 0
    log: Log | None = None
    max_log: int = 0
    stop_grace: float = 0
    script: Script | None = None  # What `argv` was made from, if it was.
    secrets: Mapping[str, str] = {}
    # Its own, and in a job those of the other steps, which they may have left in a file.
    known_secrets: Secrets = Secrets(())
    live: LiveFeed | None = None
    title: Title | None = None
    # Takes the output, unchanged, in place of the result. Such a command is not metered.
    reader: Callable[[int, memoryview], None] | None = None

    def sensitive_values(self) -> list[str]:
        return [*self.env.values(), (self.stdin or b"").decode(errors="replace")]
