# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs engine calls under deadlines. An SDK client exists only inside `Runner.call`, so no call escapes them."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import TypeVar, cast

from .._base import errors
from .engine.call import Call
from .engine.deadline import Cancellation, Deadline, SharedDeadline
from .engine.endpoint import Endpoint

T = TypeVar("T")
R = TypeVar("R", bound="Runner")

_TICK = 0.05  # How soon a wait notices a cancellation.
_WIND_DOWN = 2.0
_LOST_REPLY_WAIT = 4.0  # How long to look for the effect of a call whose reply was lost.
_LOST_REPLY_POLL = 0.2


class CallKind(Enum):
    """What api_timeout limits. The phase's own deadline always applies as well."""

    SHORT = "the whole call"
    STREAM = "the wait for the engine's headers"
    SLOW = "nothing, as the headers may come only when the work is done"


class Runner:
    """One phase of a task: a deadline that all its calls share, and the cancellation that they heed."""

    def __init__(self, endpoint: Endpoint, api_timeout: float, timeout: float, cancellation: Cancellation) -> None:
        self.endpoint = endpoint
        self.api_timeout = api_timeout
        self.deadline = Deadline(timeout)
        self.cancellation = cancellation
        self._guards: tuple[Callable[[], None], ...] = (self.raise_if_watchdog_fired,)
        # All phases share the attributes below.
        self.current_deadline = SharedDeadline(self.deadline)
        self._in_flight: list[tuple[Call, Deadline]] = []  # Unanswered calls, and when api_timeout ends for each.

    def within(self: R, seconds: float) -> R:
        """Return a part of this phase, which ends after `seconds` at the latest."""
        part = copy.copy(self)
        part.deadline = self.deadline.capped(seconds)
        return part

    def next_phase(self: R, seconds: float | None = None) -> R:
        """Return a phase with a deadline of its own, by default api_timeout."""
        phase = copy.copy(self)
        phase.deadline = Deadline(seconds or self.api_timeout)
        return phase

    def cleanup_phase(self: R, seconds: float | None = None) -> R:
        """Return a next phase that no cancellation or guard can end."""
        phase = self.next_phase(seconds)
        phase.cancellation, phase._guards = Cancellation(), ()
        return phase

    def guarded_by(self: R, guard: Callable[[], None]) -> R:
        """Return a copy of this phase in which every wait also ends as soon as `guard` raises."""
        guarded = copy.copy(self)
        guarded._guards += (guard,)
        return guarded

    def raise_if_watchdog_fired(self) -> None:
        if self.current_deadline.has_fired():
            raise errors.WatchdogFired

    def check(self, op: str, ref: str, deadline: Deadline | None = None) -> None:
        """Raise if the phase is cancelled or past its deadline. Long work on the host calls this too."""
        deadline = deadline or self.deadline
        self.current_deadline.set(self.deadline)
        self.raise_if_cancelled()
        for guard in self._guards:
            guard()
        if deadline.passed():
            raise errors.TimedOut(op, ref, deadline.seconds)

    def pause(self, seconds: float) -> None:
        """Sleep, but not past the end of the phase."""
        self.current_deadline.set(self.deadline)
        until = self.deadline.capped(seconds)
        while not until.passed() and not self.cancellation.reason:
            time.sleep(min(_TICK, until.left()))

    def settle(self, *ops: str) -> list[Call]:
        """Wait for the answers to abandoned calls, within their api_timeout. Return the calls that still have none.

        The engine may yet act on such a call, so a clean-up that did not wait could be undone by it.
        """
        last_chance = Deadline(min(_WIND_DOWN, self.api_timeout / 2))
        calls = [(call, due) for call, due in self._in_flight if call.op in ops]
        for call, due in calls:
            until = max(due, last_chance, key=Deadline.left)
            self.current_deadline.set(until)
            call.wait(until.left())
        return [call for call, _ in calls if call.may_still_act]

    def abandoned(self, op: str) -> set[str]:
        """Return the objects for which such a call was cut short."""
        return {call.ref for call, _ in self._in_flight if call.op == op}

    def raise_if_cancelled(self) -> None:
        if self.cancellation.reason:
            raise errors.Cancelled(self.cancellation.reason)

    def _await_effect(self: R, has_acted: Callable[[R], bool]) -> bool:
        """Poll `has_acted` until it is true, for a few seconds that no cancellation ends."""
        phase = self.cleanup_phase(min(_LOST_REPLY_WAIT, self.api_timeout))
        while not phase.deadline.passed():
            with suppress(errors.EngineError):
                if has_acted(phase):
                    return True
            phase.pause(_LOST_REPLY_POLL)
        return False

    def call(
        self: R,
        op: str,
        ref: str,
        work: Callable[[Call], T],
        call_kind: CallKind = CallKind.SHORT,
        *,
        has_acted: Callable[[R], bool] | None = None,
    ) -> T:
        """Run `work` on a thread of its own, and abandon it at the deadline or on cancellation.

        If the reply is lost, wait for `has_acted` before raising, so that a clean-up finds the call's effect. A call
        whose effect does not show in time is left for `settle` to return.
        """
        self.check(op, ref)
        short = self.deadline.capped(self.api_timeout)
        before_headers = self.deadline if call_kind is CallKind.SLOW else short
        overall = short if call_kind is CallKind.SHORT else self.deadline
        call, answer_due = Call(self.endpoint, op, ref), Deadline(self.api_timeout)
        call.start(work, max(overall.left(), self.api_timeout))
        try:
            while True:
                deadline = before_headers if call.response is None else overall
                self.check(op, ref, deadline)
                if call.wait(min(_TICK, deadline.left())):
                    break
        except BaseException:
            call.abandon()
            self._in_flight.append((call, answer_due))
            if call.response is not None:
                call.wait(_WIND_DOWN)  # A stream's reader must not still be writing during the clean-up.
            raise
        if has_acted and call.may_still_act and not self._await_effect(has_acted):
            self._in_flight.append((call, answer_due))
        return cast(T, call.outcome())
