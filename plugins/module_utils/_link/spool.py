# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Holds the part of a job's log that the controller has not taken yet, so that a slow link holds no command up."""

from __future__ import annotations

import io
import os
import tempfile
import threading
from typing import IO, Any, cast

from .._model.errors import BadInput
from .._text.display import quoted


class Spool:
    """Its file has no name, so no ending can leave it behind. `path` is the log's, on the controller."""

    def __init__(self, path: str, directory: str) -> None:
        self.path = path
        directory = os.path.expanduser(os.path.expandvars(directory))
        self._lock = threading.Lock()
        self._written = self._taken = 0
        try:
            self._file = tempfile.TemporaryFile(dir=directory, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise BadInput(
                f"The log cannot be spooled in {quoted(directory)} on the host: {error.strerror}."
            ) from error

    @property
    def backlog(self) -> int:
        return self._written - self._taken

    def open(self) -> IO[bytes]:
        return io.BufferedWriter(cast(Any, _Writer(self)))

    def append(self, data: bytes) -> int:
        with self._lock:
            count = os.pwrite(self._file.fileno(), data, self._written)
            self._written += count
        return count

    def take(self, most: int) -> bytes:
        with self._lock:
            data = os.pread(self._file.fileno(), min(most, self.backlog), self._taken)
            self._taken += len(data)
            if not self.backlog:  # The space is used again.
                self._written = self._taken = 0
        return data


class _Writer(io.RawIOBase):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._spool.append(data)
