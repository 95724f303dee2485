# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Splits the engine's multiplexed stream into stdout and stderr, however it is chunked."""

from __future__ import annotations

import struct
from collections.abc import Iterator

STDOUT, STDERR = 1, 2
_HEADER = struct.Struct(">B3sI")


class Demultiplexer:
    def __init__(self) -> None:
        self._header = b""
        self._stream = 0
        self._due = 0

    @property
    def whole(self) -> bool:
        """False while a frame is only partly there."""
        return not self._header and not self._due

    def feed(self, data: bytes | memoryview) -> Iterator[tuple[int, memoryview]]:
        """Yields payload as it comes, without waiting for its frame to end."""
        view = memoryview(data)
        while view:
            if self._due:
                payload, view = view[: self._due], view[self._due :]
                self._due -= len(payload)
                yield self._stream, payload
                continue
            missing = _HEADER.size - len(self._header)
            self._header, view = self._header + view[:missing], view[missing:]
            if len(self._header) == _HEADER.size:
                self._stream, padding, self._due = _HEADER.unpack(self._header)
                self._header = b""
                if self._stream not in (STDOUT, STDERR) or any(padding):
                    raise ValueError("the output is not a stream of stdout and stderr frames")
