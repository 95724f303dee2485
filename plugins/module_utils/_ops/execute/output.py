# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a command's output as it comes, masks it, and hands it to the result, the log and the live feed."""

from __future__ import annotations

from ..._engine.demultiplexer import STDERR, STDOUT
from ..._model import live
from ..._model.command import Command, Title
from ..._model.script import LineTracker
from ..._text.capture import OutputCapture
from ..._text.secrets import StreamMasker
from .logfile import LogFile


class CommandOutput:
    def __init__(self, command: Command, sandbox: str) -> None:
        self.captures = {STDOUT: OutputCapture(command.max_output), STDERR: OutputCapture(command.max_output)}
        self.totals = {STDOUT: 0, STDERR: 0}  # As the command wrote it, before any masking.
        self.log = LogFile(command.log, command.max_log) if command.log else None
        self.lines = LineTracker(command.script) if command.script and command.script.lines else None
        self._maskers = {
            stream: StreamMasker(command.known_secrets) for stream in self.captures if command.known_secrets
        }
        self._command = command
        self._title = command.title or Title(sandbox, f"Command in {sandbox}", may_fail=False)

    def begin(self) -> None:
        if self._command.live:
            self._command.live.begin(self._title.label, self._command.known_secrets)
        self._note(live.BEGUN, f"==> {self._title.heading}")

    def end(self, ending: str, seconds: float, *, passed: bool) -> None:
        kind = live.PASSED if passed else live.TOLERATED if self._title.may_fail else live.FAILED
        self._note(kind, f"<== {self._title.heading}: {ending} after {seconds:.1f} s")

    def _note(self, kind: str, line: str) -> None:
        if self.log and self._command.title:
            self.log.note(line)
        if self._command.live:
            self._command.live.note(kind, line)

    def add(self, stream: int, data: bytes | memoryview) -> None:
        self._mask(stream, self.lines.feed(data) if self.lines and stream == STDERR else data)

    def flush(self) -> None:
        if self.lines:
            self._mask(STDERR, self.lines.flush())
        for stream, masker in self._maskers.items():
            self._keep(stream, masker.flush())
        if self._command.live:
            self._command.live.end()

    def _mask(self, stream: int, data: bytes | memoryview) -> None:
        self.totals[stream] += len(data)
        self._keep(stream, self._maskers[stream].feed(data) if self._maskers else data)

    def _keep(self, stream: int, data: bytes | memoryview) -> None:
        self.captures[stream].add(data)
        if self.log:
            self.log.add(data)
        if self._command.live:
            self._command.live.add(stream, data)
