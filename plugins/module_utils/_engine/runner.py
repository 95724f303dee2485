# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Deadlines and cancellation. An SDK client exists only inside `Runner._call`, so no call escapes them."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable
from enum import Enum
from typing import TypeVar, cast

from .._model.errors import Cancelled, TimedOut
from .call import Call
from .deadline import Cancellation, Deadline, SharedDeadline
from .endpoint import Endpoint

T = TypeVar("T")
R = TypeVar("R", bound="Runner")

_TICK = 0.05  # How soon a wait notices a cancellation.
_WIND_DOWN = 2.0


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
        # These two are shared by all phases.
        self.current_deadline = SharedDeadline(self.deadline)
        self._in_flight: list[tuple[Call, Deadline]] = []  # Abandoned calls, and when api_timeout ends for each.

    def within(self: R, seconds: float) -> R:
        """A part of this phase."""
        part = copy.copy(self)
        part.deadline = self.deadline.capped(seconds)
        return part

    def next_phase(self: R, seconds: float | None = None) -> R:
        """A phase with a deadline of its own, by default api_timeout."""
        phase = copy.copy(self)
        phase.deadline = Deadline(seconds or self.api_timeout)
        return phase

    def cleanup_phase(self: R, seconds: float | None = None) -> R:
        """A next phase that no cancellation ends."""
        phase = self.next_phase(seconds)
        phase.cancellation = Cancellation()
        return phase

    def check(self, op: str, ref: str) -> None:
        """Raises if the phase is over. Long work on the host calls it too."""
        self._check(op, ref, self.deadline)

    def pause(self, seconds: float) -> None:
        """Sleeps, but not past the end of the phase."""
        self.current_deadline.set(self.deadline)
        until = self.deadline.capped(seconds)
        while not until.passed() and not self.cancellation.reason:
            time.sleep(min(_TICK, until.left()))

    def settle(self, *ops: str) -> list[Call]:
        """Waits for the answers to abandoned calls, within their api_timeout. Returns those that still have none.

        The engine may yet act on such a call, so a clean-up that did not wait could be undone by it.
        """
        last_chance = Deadline(min(_WIND_DOWN, self.api_timeout / 2))
        calls = [(call, due) for call, due in self._in_flight if call.op in ops]
        for call, due in calls:
            until = max(due, last_chance, key=Deadline.left)
            self.current_deadline.set(until)
            call.wait(until.left())
        return [call for call, _ in calls if call.response is None]

    def raise_if_cancelled(self) -> None:
        if self.cancellation.reason:
            raise Cancelled(self.cancellation.reason)

    def _check(self, op: str, ref: str, deadline: Deadline) -> None:
        self.current_deadline.set(self.deadline)
        self.raise_if_cancelled()
        if deadline.passed():
            raise TimedOut(op, ref, deadline.seconds)

    def _call(self, op: str, ref: str, work: Callable[[Call], T], call_kind: CallKind = CallKind.SHORT) -> T:
        self.check(op, ref)
        short = self.deadline.capped(self.api_timeout)
        before_headers = self.deadline if call_kind is CallKind.SLOW else short
        overall = short if call_kind is CallKind.SHORT else self.deadline
        call, answer_due = Call(self.endpoint, op, ref), Deadline(self.api_timeout)
        call.start(work, max(overall.left(), self.api_timeout))
        try:
            while True:
                deadline = before_headers if call.response is None else overall
                self._check(op, ref, deadline)
                if call.wait(min(_TICK, deadline.left())):
                    break
        except BaseException:
            call.abandon()
            self._in_flight.append((call, answer_due))
            if call.response is not None:
                call.wait(_WIND_DOWN)  # So that the reader of a stream is not still writing during the clean-up.
            raise
        return cast(T, call.outcome())
