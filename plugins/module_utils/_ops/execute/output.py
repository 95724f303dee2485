# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a command's output as it comes, masks it, and hands it to the result and the log."""

from __future__ import annotations

from ..._engine.demultiplexer import STDERR, STDOUT
from ..._model.command import Command
from ..._model.script import LineTracker
from ..._text.capture import OutputCapture
from ..._text.secrets import StreamMasker
from .logfile import LogFile


class CommandOutput:
    def __init__(self, command: Command) -> None:
        self.captures = {STDOUT: OutputCapture(command.max_output), STDERR: OutputCapture(command.max_output)}
        self.totals = {STDOUT: 0, STDERR: 0}  # As the command wrote it, before any masking.
        self.log = LogFile(command.log_path, command.max_log) if command.log_path else None
        self.lines = LineTracker(command.script) if command.script and command.script.lines else None
        self._maskers = {stream: StreamMasker(command.masked) for stream in self.captures if command.masked}

    def add(self, stream: int, data: bytes | memoryview) -> None:
        self._mask(stream, self.lines.feed(data) if self.lines and stream == STDERR else data)

    def flush(self) -> None:
        if self.lines:
            self._mask(STDERR, self.lines.flush())
        for stream, masker in self._maskers.items():
            self._keep(stream, masker.flush())

    def _mask(self, stream: int, data: bytes | memoryview) -> None:
        self.totals[stream] += len(data)
        self._keep(stream, self._maskers[stream].feed(data) if self._maskers else data)

    def _keep(self, stream: int, data: bytes | memoryview) -> None:
        self.captures[stream].add(data)
        if self.log:
            self.log.add(data)
