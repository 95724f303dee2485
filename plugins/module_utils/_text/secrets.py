# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Masks secrets in a stream of output, however it is chunked."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .masking import MASK, SHORTEST_MASKED

_WORD = 8
_LONGEST_STRIDE = 8
_LOOKUP_COST = 24  # Looking up every word takes as long as searching for so many patterns.


class Secrets:
    """What to look for: each value, and each longer line of it. A line such as a lone brace would match anywhere."""

    def __init__(self, values: Iterable[str]) -> None:
        wholes = {value.strip().encode(errors="replace") for value in values} - {b""}
        wholes |= {spelling for whole in wholes for spelling in _as_bash_quotes(whole)}
        lines = {line.strip() for whole in wholes for line in whole.splitlines()}
        self._patterns = wholes | {line for line in lines if len(line) >= SHORTEST_MASKED}
        # A search for each of many patterns is slow. But wherever a long one lies, it covers one of every `stride`
        # aligned words, so only those are looked up.
        self._stride = min(range(_LONGEST_STRIDE + 1), key=self._cost)
        self._short = self._too_short_for(self._stride)
        self._by_word: dict[int, set[bytes]] = {}
        for pattern in self._patterns - self._short:
            for start in range(self._stride * _WORD):
                self._by_word.setdefault(_words(pattern[start : start + _WORD])[0], set()).add(pattern)

    def _too_short_for(self, stride: int) -> set[bytes]:
        """These are searched for one by one. A stride of 0 looks nothing up."""
        return {pattern for pattern in self._patterns if not stride or len(pattern) < (stride + 1) * _WORD - 1}

    def _cost(self, stride: int) -> float:
        return len(self._too_short_for(stride)) + (_LOOKUP_COST / stride if stride else 0)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def mask(self, text: str) -> str:
        masker = StreamMasker(self)
        return (masker.feed(text.encode(errors="replace")) + masker.flush()).decode(errors="replace") if self else text

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        """Where they are in `data`. The spans may overlap."""
        words = self._by_word.keys() & _words(data)[:: self._stride] if self._by_word else ()
        found = []
        for pattern in self._short.union(*(self._by_word[word] for word in words)):
            start = data.find(pattern)
            while start >= 0:
                last, following = start, data.find(pattern, start + 1)
                while 0 <= following <= last + len(pattern):
                    last, following = following, data.find(pattern, following + 1)
                found.append((start, last + len(pattern)))
                start = following
        return found

    def unfinished(self, data: bytes) -> int:
        """Where the end of `data` may be the start of a secret. Its length, if nowhere."""
        earliest, view = len(data), memoryview(data)
        for pattern in self._patterns:
            start = data.find(pattern[0], max(0, len(data) - len(pattern) + 1), earliest)
            while start >= 0 and not pattern.startswith(view[start:]):
                start = data.find(pattern[0], start + 1, earliest)
            earliest = earliest if start < 0 else start
        return earliest


def _as_bash_quotes(value: bytes) -> tuple[bytes, bytes]:
    """As `set -x` and `export -p` print it."""
    return value.replace(b"'", rb"'\''"), re.sub(rb'[$`"\\]', rb"\\\g<0>", value)


def _words(data: bytes) -> memoryview:
    return memoryview(data)[: len(data) - len(data) % _WORD].cast("Q")


class StreamMasker:
    """It holds back only what may yet become a secret. Secrets that touch or overlap become one mask."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = b""
        self._covered = 0  # How much of what is held belongs to a secret that began before it.
        self._in_mask = False

    def feed(self, chunk: bytes | memoryview) -> bytes:
        data = self._held + chunk
        return self._release(data, self._secrets.unfinished(data), self._secrets.spans(data))

    def flush(self) -> bytes:
        """A stream that is stopped can end inside a secret."""
        data = self._held
        begun = [(0, len(data))] if len(data) >= SHORTEST_MASKED else []
        return self._release(data, len(data), self._secrets.spans(data) + begun)

    def _release(self, data: bytes, limit: int, spans: list[tuple[int, int]]) -> bytes:
        pieces, position = [], 0
        for start, end in sorted([*spans, (0, self._covered)]):
            if start >= limit or end <= position:
                continue
            if start > position:
                pieces.append(data[position:start])
                self._in_mask = False
            if not self._in_mask:
                pieces.append(MASK.encode())
            position, self._in_mask = end, True
        if position < limit:
            pieces.append(data[position:limit])
            self._in_mask = False
        self._held, self._covered = data[limit:], max(0, position - limit) if limit else self._covered
        return b"".join(pieces)
