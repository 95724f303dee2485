# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The lines in which a job tells of itself, in its log and in live output."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from itertools import chain
from typing import IO

from .._base import errors
from .._base.files.log import JOB_LINE
from .._base.text import display
from .._base.text.secrets import Secrets
from .._base.units import format_timestamp
from .._core.link import live_feed
from .._core.link.live_feed import LiveFeed
from .._sandbox.step.command import Log


class JobLog:
    """It stays silent until `begin`, so that a job whose input is refused changes no file."""

    def __init__(self, log: Log | None, live: LiveFeed | None, secrets: Secrets) -> None:
        self._log = log
        self._live = live
        self._secrets = secrets
        self._file: IO[bytes] | None = None
        self._has_begun = False

    def begin(self, name: str, run_id: str, details: Sequence[str]) -> None:
        """`run_id` tells apart the attempts of a job that keeps its name."""
        self._file, self._has_begun = self._log.open() if self._log else None, True
        self.tell(f"Job {name} began at {format_timestamp(time.time())} on {os.uname().nodename}, as run {run_id}.")
        for line in details:
            self.tell(line)

    def tell(self, line: str) -> None:
        self._write([f"{JOB_LINE} {line}"], live_feed.BEGUN)

    def quote(self, quote: errors.Quote) -> None:
        self._write(str(quote).splitlines(), live_feed.BEGUN)

    def end(self, verdict: str, message: str, quoted_lines: list[list[int]]) -> None:
        """Write the verdict, and then the cause of a failure. Raise unless all has arrived."""
        quotes, cause = display.quotes_and_cause(message, quoted_lines)
        if quotes:  # Live output has just shown them.
            self._write([f"{JOB_LINE} The output that goes with the failure:", *chain(*quotes)], None)
        lines = [f"{JOB_LINE} {verdict}", *cause]
        self._write(lines, live_feed.FAILED if message else live_feed.PASSED)
        self._guarded(lambda file: file.close())

    def _write(self, lines: Sequence[str], live_kind: str | None) -> None:
        if not self._has_begun:
            return
        shown = [display.printable(self._secrets.mask(line)) for line in lines]
        if self._live and live_kind:
            for line in shown:
                self._live.note(live_kind, line)
        self._guarded(lambda file: (file.write("".join(f"{line}\n" for line in shown).encode()), file.flush()))

    def _guarded(self, work: Callable[[IO[bytes]], object]) -> None:
        try:
            if self._file:
                work(self._file)
        except OSError as error:
            self._file = None
            path = self._log.path if self._log else ""
            raise errors.SandboxError(f"The log {display.quoted(path)} is incomplete: {error.strerror}.") from error
