# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What an operation returns, however it went."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from .errors import Cancelled, EngineError, NoReply, SandboxError, SandboxRemoved
from .resources import Key, Resource

T = TypeVar("T")


class Outcome(Generic[T]):
    """An operation makes its own outcome, fills it and returns it. A caller adds that to its own with `include`.

    It starts unverified, so an operation that never takes its second look cannot pass.
    """

    def __init__(self, value: T, *, changed: bool = False, verified: bool = False) -> None:
        self.value = value
        self.changed = changed
        self.verified = verified
        self.cancelled = False
        self.sandbox_removed = False
        self.problems: list[str] = []  # What went wrong, other than an engine call.
        self.failures: list[EngineError] = []
        self.remaining: list[Resource] = []
        self.holders: dict[Key, list[Resource]] = {}  # The containers that use a remaining volume or network.
        self.warnings: list[str] = []
        self.diff: dict[str, str] | None = None
        self.for_action_plugin: dict[str, object] = {}  # Keys that it takes out of the result again.
        self.engine_silent = False  # No call of the second look got a reply.

    @property
    def has_errors(self) -> bool:
        return bool(self.problems or self.failures or self.remaining)

    @property
    def failed(self) -> bool:
        return self.has_errors or not self.verified

    @property
    def is_cut_short(self) -> bool:
        return self.cancelled or self.sandbox_removed

    def record(self, error: SandboxError) -> None:
        if isinstance(error, EngineError):
            self.failures.append(error)
            return
        cancelled, removed = isinstance(error, Cancelled), isinstance(error, SandboxRemoved)
        if not ((cancelled and self.cancelled) or (removed and self.sandbox_removed)):  # Each is said once.
            self.problems.append(str(error))
        self.cancelled |= cancelled
        self.sandbox_removed |= removed

    @contextmanager
    def catching(self, *, verified_by: type[SandboxError] | None = None) -> Iterator[None]:
        """Records an error that ends the block. `verified_by` is a kind of error that is itself the second look."""
        try:
            yield
        except SandboxError as error:
            self.record(error)
            if verified_by and isinstance(error, verified_by):
                self.verified = True

    def conclude(self, errors: Sequence[EngineError], *, calls: int = 1) -> None:
        """Takes the verdict of the second look, which made so many `calls` and met these `errors`."""
        self.verified = not errors
        self.failures += errors
        self.engine_silent = sum(isinstance(error, NoReply) for error in errors) == calls

    def include(self, later: Outcome[Any]) -> None:
        """Adds a later operation, whose look at the engine replaces the one taken so far."""
        self.changed |= later.changed
        self.cancelled |= later.cancelled
        self.sandbox_removed |= later.sandbox_removed
        self.problems += later.problems
        self.failures += later.failures
        self.warnings += later.warnings
        self.holders.update(later.holders)
        self.remaining = list({each.key: each for each in self.remaining + later.remaining}.values())
        self.verified = later.verified
        self.engine_silent = later.engine_silent

    def include_cleanup(self, cleanup: Outcome[Any]) -> None:
        """Adds a last operation that covers all that has remained so far."""
        self.remaining = []
        self.include(cleanup)

    def distinct_failures(self) -> list[EngineError]:
        """One entry a fault: a repeat counts once, and so does all the silence of an engine that stayed silent."""
        distinct: dict[object, EngineError] = {}
        for error in self.failures:
            silence = self.engine_silent and isinstance(error, NoReply)
            distinct.setdefault("silence" if silence else (error.op, error.ref), error)
        return list(distinct.values())
