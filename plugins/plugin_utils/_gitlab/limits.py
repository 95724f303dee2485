# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The limits on a pipeline's files, and the error that a broken file gets. The role's argument spec states them."""

from __future__ import annotations

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ...module_utils._base.errors import BadInput
from ...module_utils._base.units import KIB, MIB

LARGEST_FILE, LARGEST_FILES = MIB, 4 * MIB
MOST_INCLUDES = 150
DEEPEST_NESTING = 64
DEEPEST_EXTENDS = 11
DEEPEST_REFERENCE = 10
LARGEST_EXPANSION = 32 * MIB  # For aliases, extends and references; for the jobs in the end, once more.
NODE_SIZE = 32  # Each value counts this many bytes beside its text.
MOST_JOBS, MOST_PARALLEL = 1000, 200
MOST_SERVICES = 10
MOST_DIFFS = 10
LONGEST_VARIABLE = 100 * KIB
LONGEST_EXPRESSION = 10_000
SECONDS_FOR_A_REGEX, SECONDS_IN_ALL = 1, 8  # Of processor time.
_SECONDS_PER_CHECK = 0.1

_deadlines: list[tuple[float, str]] = []  # Of the time limits that are running, each with its message.


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


class BrokenFile(BadInput):
    """GitLab would refuse the file too, or it is past a limit. `place` is its name and line, if they are known."""

    def __init__(self, words: str, place: Place | None = None) -> None:
        super().__init__(f"{place}: {words}" if place else words)
        self.words, self.place = words, place


class TooSlow(BrokenFile):
    """A time limit has passed."""


class Unsupported(Exception):
    """A job needs what a sandbox does not have."""


class Budget:
    """Counts the bytes that a file expands to."""

    def __init__(self, what: str) -> None:
        self.spent = 0
        self._what = what

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > LARGEST_EXPANSION:
            raise BrokenFile(f"{self._what} to more than {LARGEST_EXPANSION // MIB} MiB.")


@contextmanager
def unless_broken() -> Iterator[None]:
    """Leave the block if it meets a fault of a file that GitLab would not have read. A time limit still counts."""
    try:
        yield
    except TooSlow:
        raise
    except (BrokenFile, Unsupported):
        return


@contextmanager
def time_limit(seconds: float, words: str) -> Iterator[None]:
    """Raise within the block after that much processor time. Only a signal can end a match of Python's `re`."""
    handler = None if _deadlines else signal.signal(signal.SIGVTALRM, _check_time)
    if not _deadlines:
        signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_PER_CHECK, _SECONDS_PER_CHECK)
    _deadlines.append((time.process_time() + seconds, words))
    try:
        yield
    finally:
        _deadlines.pop()
        if not _deadlines:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, handler)


@contextmanager
def time_limits_paused() -> Iterator[None]:
    """Keep the running time limits from counting the block, or from raising within it."""
    held, began = list(_deadlines), time.process_time()
    _deadlines[:] = [(math.inf, words) for _, words in held]
    try:
        yield
    finally:
        _deadlines[:] = [(end + time.process_time() - began, words) for end, words in held]


def _check_time(*_: object) -> None:
    if _deadlines and min(_deadlines)[0] <= time.process_time():
        raise TooSlow(min(_deadlines)[1])
