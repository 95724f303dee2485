# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Keeps the start and the end of a stream of any length."""

from __future__ import annotations

import codecs


class OutputCapture:
    def __init__(self, limit: int) -> None:
        self.total = 0
        self._limit = limit
        self._head = bytearray()
        self._tail = bytearray()

    @property
    def truncated(self) -> bool:
        return self.total > self._limit

    def add(self, data: bytes | memoryview) -> None:
        self.total += len(data)
        room = self._limit // 2 - len(self._head)
        if room:
            self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -(self._limit - self._limit // 2)]

    def text(self) -> str:
        if not self.truncated:
            return (self._head + self._tail).decode(errors="replace")
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        head = decoder.decode(self._head)  # Holds back a character that the cut has split.
        split = 0
        while split < min(3, len(self._tail)) and self._tail[split] & 0xC0 == 0x80:
            split += 1
        cut = self.total - self._limit + len(decoder.getstate()[0]) + split
        return f"{head}\n[... {cut} bytes cut ...]\n{self._tail[split:].decode(errors='replace')}"
