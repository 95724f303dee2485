# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What an operation returns, however it went."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .errors import CANCELLED_CODE, Cancelled, EngineError, NoReply, SandboxError, TimedOut, Unfit
from .objects import Key, Thing

MOST_LISTED = 25


class Report:
    """It starts unverified, so an operation that never takes its closing look cannot pass."""

    def __init__(self, **values: Any) -> None:
        self.values = values  # The operation's own return keys.
        self.changed = False
        self.verified = False
        self.cancelled = False
        self.problems: list[str] = []  # What went wrong, other than an engine call.
        self.failures: list[EngineError] = []
        self.remaining: list[Thing] = []
        self.holders: dict[Key, list[Thing]] = {}
        self.warnings: list[str] = []
        self.diff: dict[str, str] | None = None
        self.engine_silent = False  # No call of the closing look got a reply.

    @property
    def troubled(self) -> bool:
        return bool(self.problems or self.failures or self.remaining)

    @property
    def failed(self) -> bool:
        return self.troubled or not self.verified

    def record(self, error: SandboxError) -> None:
        if isinstance(error, EngineError):
            self.failures.append(error)
        elif not (self.cancelled and isinstance(error, Cancelled)):
            self.problems.append(str(error))
        if isinstance(error, Cancelled):
            self.cancelled = True
            if "rc" in self.values:  # That of a command that had already failed says more.
                self.values["rc"] = self.values["rc"] or CANCELLED_CODE
        self.verified |= isinstance(error, Unfit)

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except SandboxError as error:
            self.record(error)

    def closing_look(self, errors: list[EngineError], *, calls: int = 1) -> None:
        """Notes how the calls of the closing look went."""
        self.verified = not errors
        self.failures += errors
        self.engine_silent = sum(isinstance(error, NoReply) for error in errors) == calls

    def absorb(self, later: Report) -> None:
        """Adds a later operation, whose look at the engine replaces the one taken so far."""
        self.changed |= later.changed
        self.cancelled |= later.cancelled
        self.problems += later.problems
        self.failures += later.failures
        self.warnings += later.warnings
        self.holders.update(later.holders)
        self.remaining = list({thing.key: thing for thing in self.remaining + later.remaining}.values())
        self.verified = later.verified
        self.engine_silent = later.engine_silent

    def supersede(self, last: Report) -> None:
        """Adds a clean-up that covers all that has remained so far."""
        self.remaining = []
        self.absorb(last)

    def faults(self) -> list[EngineError]:
        """One entry a fault: a repeat counts once, and so does all the silence of an engine that stayed silent."""
        distinct: dict[object, EngineError] = {}
        for error in self.failures:
            silence = self.engine_silent and isinstance(error, NoReply)
            distinct.setdefault("silence" if silence else (error.op, error.ref), error)
        return list(distinct.values())

    def result(self) -> dict[str, Any]:
        faults = self.faults()
        return {
            **self.values,
            "changed": self.changed,
            "cancelled": self.cancelled,
            "failures": [
                {
                    "op": error.op,
                    "ref": error.ref,
                    "code": error.code,
                    "message": error.message,
                    "timed_out": isinstance(error, TimedOut),
                }
                for error in faults[:MOST_LISTED]
            ],
            "failure_count": len(faults),
            "remaining": [thing.brief() for thing in self.remaining],
            "verified": self.verified,
        }
