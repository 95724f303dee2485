# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Picks paths and patterns out of the archive of one directory, in a single pass."""

from __future__ import annotations

import fnmatch
import math
import re
import tarfile
from collections.abc import Collection
from functools import lru_cache

from .._model.units import KIB, MIB

Parts = tuple[str, ...]  # A path or a pattern, below the directory.
_States = frozenset[tuple[Parts, int]]  # Patterns, and how many parts of each have been matched.

# What reading past things costs, as bytes, against asking the engine for one path by itself.
_ENTRY_COST = 24 * KIB
_CALL_COST = 8 * MIB


def is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


class Selection:
    """A directory that matches is taken with all that is in it."""

    def __init__(self, paths: Collection[Parts], patterns: Collection[Parts]) -> None:
        self.found: set[Parts] = set()
        # What matched, but has no content in this archive: a link, or a hard link to a file that was passed over.
        self.deferred: dict[Parts, set[Parts]] = {}  # With the patterns that it stands for.
        self._paths = set(paths)
        self._patterns = patterns
        self._matchers = {part: _matcher(part) for pattern in patterns for part in pattern}
        self._patience = math.inf if patterns else len(paths) * _CALL_COST
        self._directory: Parts | None = None  # The one that is being taken whole.
        self._has_left = False  # Whether the last entry was outside all that is wanted.
        self._files: set[str] = set()
        self._states = lru_cache(maxsize=256)(self._states_after)

    @property
    def is_over(self) -> bool:
        """Whether to stop at the entry that was just passed over. Any path not found has to be asked for."""
        return self._has_left and (self._patience < 0 or not (self._patterns or self._paths - self.found))

    def takes(self, parts: Parts, member: tarfile.TarInfo) -> bool:
        is_inside = self._directory is not None and parts[: len(self._directory)] == self._directory
        matched = {pattern for pattern, length in self._states(parts) if length == len(pattern)}
        is_named = parts in self._paths
        self._has_left = not (is_inside or is_named or matched)
        if self._has_left:
            self._patience -= _ENTRY_COST + member.size
            return False
        if (member.issym() and not is_inside) or (member.islnk() and member.linkname not in self._files):
            if not is_named:
                self.deferred[parts] = matched
            return False
        if member.isdir() and not is_inside:
            self._directory = parts
        if member.isreg():
            self._files.add(member.name)
        if member.isreg() or member.isdir() or member.islnk():
            self.found |= matched | ({parts} if is_named else set())
        return True

    def _states_after(self, parts: Parts) -> _States:
        """Every way of matching is followed at once, so no name can make a pattern slow."""
        if not parts or not self._patterns:
            states = {(pattern, 0) for pattern in self._patterns}
        else:
            states = {
                (pattern, length + (pattern[length] != "**"))
                for pattern, length in self._states(parts[:-1])
                if length < len(pattern) and self._matchers[pattern[length]].match(parts[-1])
            }
        for pattern, length in list(states):
            while pattern[length : length + 1] == ("**",):  # It also stands for no directory at all.
                length += 1
                states.add((pattern, length))
        return frozenset(states)


def _matcher(part: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(part.replace("[", "[[]")))
