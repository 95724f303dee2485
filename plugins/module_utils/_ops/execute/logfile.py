# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The file on the host that gets a command's output as it comes."""

from __future__ import annotations

import os
import stat

from ..._model.errors import BadInput
from ..._model.units import format_size
from ..._text.display import quoted


def is_log_problem(problem: str) -> bool:
    return problem.startswith("The log ")


class LogFile:
    """Appends, so that several commands can share one file and `tail -f` keeps its place."""

    def __init__(self, path: str, limit: int) -> None:
        self._path = path
        self._limit = limit
        self._written = 0
        self._error: OSError | None = None
        try:
            # Without O_NONBLOCK, opening a FIFO would wait for a reader.
            fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
            self._file = open(fd, "ab")  # noqa: SIM115
            if not stat.S_ISREG(os.fstat(fd).st_mode):
                raise BadInput(f"log_path {quoted(path)} is not a regular file.")
            os.fchmod(fd, 0o600)
        except OSError as error:
            cause = "it is a symbolic link" if os.path.islink(path) else error.strerror
            raise BadInput(f"log_path {quoted(path)} cannot be written: {cause}.") from error

    def add(self, data: bytes | memoryview) -> None:
        room = self._limit - self._written
        self._written += len(data)
        if room < 0 or self._error:
            return
        try:
            self._file.write(data[:room])
            if len(data) > room:
                self._file.write(f"\n[... the rest is cut: max_log is {format_size(self._limit)} ...]\n".encode())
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
