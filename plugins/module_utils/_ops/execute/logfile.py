# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Writes one command's output to its log as it comes, up to max_log."""

from __future__ import annotations

from ..._model.command import Log
from ..._model.units import format_size
from ..._text.display import quoted


class LogFile:
    def __init__(self, log: Log, limit: int) -> None:
        self._path = log.path
        self._file = log.open()
        self._limit = limit
        self._written = 0
        self._is_in_line = False
        self._error: OSError | None = None

    def add(self, data: bytes | memoryview) -> None:
        room = self._limit - self._written
        self._written += len(data)
        if room >= 0:
            self._write(data[:room])
            if len(data) > room:
                self._write(f"\n[... the rest is cut: max_log is {format_size(self._limit)} ...]\n".encode())

    def note(self, line: str) -> None:
        """A line of ours, which max_log does not count."""
        self._write(b"\n" * self._is_in_line + f"{line}\n".encode(errors="replace"))

    def _write(self, data: bytes | memoryview) -> None:
        if data and not self._error:
            self._is_in_line = data[-1:] != b"\n"
            try:
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                self._error = error  # The command runs on. It is the task that fails, afterwards.

    def close(self) -> tuple[list[str], list[str]]:
        """Returns the problems and the warnings."""
        try:
            self._file.close()
        except OSError as error:
            self._error = self._error or error
        if self._error:
            return [f"The log {quoted(self._path)} is incomplete: {self._error.strerror}."], []
        if self._written > self._limit:
            return [], [f"The log {quoted(self._path)} was cut at max_log ({format_size(self._limit)})."]
        return [], []
