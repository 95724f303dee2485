# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Matches paths against the patterns of artifacts."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Collection
from functools import lru_cache

Parts = tuple[str, ...]  # A path or a pattern, below a directory.
_States = frozenset[tuple[Parts, int]]  # Patterns, and how many parts of each have been matched.


def is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


class Patterns:
    def __init__(self, patterns: Collection[Parts]) -> None:
        self._patterns = patterns
        self._matchers = {part: _matcher(part) for pattern in patterns for part in pattern}
        self._states = lru_cache(maxsize=256)(self._states_after)

    def matching(self, parts: Parts) -> set[Parts]:
        """Return the patterns that match exactly this path."""
        return {pattern for pattern, length in self._states(parts) if length == len(pattern)}

    def covering(self, parts: Parts) -> set[Parts]:
        """Return the patterns that match this path or a directory above it."""
        return {pattern for length in range(len(parts) + 1) for pattern in self.matching(parts[:length])}

    def reaching(self, directory: Parts) -> set[Parts]:
        """Return the patterns that could cover something in this directory."""
        return self.covering(directory) | {pattern for pattern, _ in self._states(directory)}

    def _states_after(self, parts: Parts) -> _States:
        """Return how far each pattern has matched. Nothing backtracks, so no name can make a pattern slow."""
        if not parts or not self._patterns:
            states = {(pattern, 0) for pattern in self._patterns}
        else:
            states = {
                (pattern, length + (pattern[length] != "**"))
                for pattern, length in self._states(parts[:-1])
                if length < len(pattern) and self._matchers[pattern[length]].match(parts[-1])
            }
        for pattern, length in list(states):
            while pattern[length : length + 1] == ("**",):  # ** also stands for no directory at all.
                length += 1
                states.add((pattern, length))
        return frozenset(states)


def _matcher(part: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(part.replace("[", "[[]")))
