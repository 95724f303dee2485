# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What an operation returns, however it went."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, TypeVar

from ..._base.errors import (
    Cancelled,
    EngineError,
    NoReply,
    PreconditionFailed,
    Quote,
    SandboxError,
    SandboxRemoved,
    WatchdogFired,
)
from ..resources.objects import Key, Resource

T = TypeVar("T")
U = TypeVar("U")


class Outcome(Generic[T]):
    """An operation makes its own outcome, fills it and returns it. A caller adds that to its own.

    `include` adds what happened in a part of the work. `conclude` adds the closing check, which alone can verify the
    whole. Neither overwrites anything, so the order of the calls does not change the verdict.
    """

    def __init__(self, value: T, *, changed: bool = False) -> None:
        self.value = value
        self.changed = changed
        self.problems: list[object] = []  # What went wrong, other than an engine call. Each is shown as its str().
        self.failures: list[EngineError] = []
        self.remaining: list[Resource] = []
        self.holders: dict[Key, list[Resource]] = {}  # The containers that use a remaining volume or network.
        self.warnings: list[str] = []
        self.diff: dict[str, str] | None = None
        self.for_action_plugin: dict[str, object] = {}  # The action plugin takes these keys out of the result again.
        self.engine_silent = False  # True if no call of a check got a reply.
        self._errors: list[SandboxError] = []
        self._reported: list[SandboxError] = []  # The errors that `problems` tells of.
        self._checks: list[bool] = []

    @property
    def verified(self) -> bool:
        """Whether a closing check was made and all succeeded. A failed precondition counts as such a check."""
        return all(self._checks) and bool(self._checks or self.has_error(PreconditionFailed))

    @property
    def has_errors(self) -> bool:
        return bool(self.problems or self.failures or self.remaining)

    @property
    def failed(self) -> bool:
        """Whether a task with this outcome fails. An operation that forgets its closing check cannot pass."""
        return self.has_errors or not self.verified

    @property
    def cancelled(self) -> bool:
        return self.has_error(Cancelled)

    @property
    def is_cut_short(self) -> bool:
        """Whether the work cannot go on, so that only the clean-up is left."""
        return self.has_error(Cancelled, SandboxRemoved, WatchdogFired)

    def has_error(self, *kinds: type[SandboxError]) -> bool:
        return any(isinstance(error, kinds) for error in self._errors)

    def record(self, error: SandboxError) -> None:
        """Add an error. If several parts of the work meet the same problem, it is reported once."""
        if isinstance(error, EngineError):
            self.failures.append(error)
        elif not (isinstance(error, Cancelled) and self.cancelled):
            self.report(error)
        self._errors.append(error)

    def report(self, error: SandboxError) -> None:
        """Add an error to `problems` unless it is there. By itself, this does not make `has_error` true."""
        if not any((each.args, each.quote) == (error.args, error.quote) for each in self._reported):
            self._reported.append(error)
            self.problems += [str(error), *filter(None, [error.quote])]

    def replace_problems(self, problems: Sequence[object]) -> None:
        self.problems, self._reported = list(problems), []

    def attribute_to(self, error: SandboxError) -> None:
        """Note the cause of problems that are reported already."""
        self._errors.append(error)

    def summarise(self, heading: str, quotes: Sequence[Quote]) -> None:
        """Make one paragraph of the heading and the problems, and put the quoted output after it."""
        own = [each for each in self.problems if isinstance(each, Quote)]
        sentences = [str(each) for each in self.problems if not isinstance(each, Quote)]
        self.problems = [" ".join([heading, *sentences]), *own, *quotes]

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Record an error that ends the block."""
        try:
            yield
        except SandboxError as error:
            self.record(error)

    def confirm(self) -> None:
        """Note that the operation's own closing check has succeeded."""
        self._checks.append(True)

    def mark_unverified(self, errors: Sequence[EngineError] = (), *, calls: int = 1) -> None:
        """Note that a closing check has failed, with these `errors` out of that many engine `calls`."""
        self._checks.append(False)
        self.failures += errors
        self.engine_silent |= sum(isinstance(error, NoReply) for error in errors) == calls

    def include(self, part: Outcome[U]) -> U:
        """Add what happened in a part of the work, and return that part's value."""
        self.problems += part.problems
        self._reported += part._reported
        return self._include_all_but_problems(part)

    def include_allowed(self, part: Outcome[U], heading: str) -> None:
        """Add a part that is allowed to fail, with its problems as a warning. Engine failures and leftovers stay."""
        self._include_all_but_problems(part)
        self.warnings.append(" ".join([heading, *map(str, part.problems)]))

    def _include_all_but_problems(self, part: Outcome[U]) -> U:
        self.changed |= part.changed
        self.engine_silent |= part.engine_silent
        self._errors += part._errors
        self.failures += part.failures
        self.warnings += part.warnings
        self.holders.update(part.holders)
        self.remaining = list({(each.key, each.name): each for each in self.remaining + part.remaining}.values())
        return part.value

    def conclude(self, closing: Outcome[U]) -> U:
        """Add a part that is the closing check, and return its value."""
        self._checks += closing._checks
        return self.include(closing)

    def distinct_failures(self) -> list[EngineError]:
        """Return one failure for each fault. A repeat counts once, and so do all calls to a silent engine."""
        distinct: dict[object, EngineError] = {}
        for error in self.failures:
            is_silence = self.engine_silent and isinstance(error, NoReply)
            distinct.setdefault("silence" if is_silence else (error.op, error.ref), error)
        return list(distinct.values())
