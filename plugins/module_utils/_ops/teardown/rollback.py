# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Keeps account of the resources that one task makes, so that exactly those can be taken back."""

from __future__ import annotations

import time
from collections.abc import Callable

from ..._engine.deadline import Deadline, SharedDeadline
from ..._engine.engine import Engine
from ..._model.errors import EngineError, Refused
from ..._model.outcome import Outcome
from ..._model.resources import KINDS, VOLUME, Resource
from ..._model.scope import OwnedScope
from .sweep import teardown

_CREATE_OPS = [f"create-{kind}" for kind in KINDS]


class Rollback:
    """`scope` knows each resource from its birth, so even one whose create call was lost is found."""

    def __init__(self, engine: Engine, scope: OwnedScope) -> None:
        self.scope = scope
        self.created: list[Resource] = []
        self.attempted = False
        self._engine = engine
        self._lost_replies: set[tuple[str, str]] = set()  # By kind and name.
        self._answer_due = SharedDeadline(Deadline(0))  # Of the create call that is in flight.

    def track(self, kind: str, name: str, create: Callable[[], Resource]) -> Resource:
        """Makes one create call. For a volume whose name is taken, that returns someone else's."""
        self.attempted = True
        self._answer_due.set(Deadline(self._engine.api_timeout))
        try:
            resource = create()
        except EngineError as error:
            if not isinstance(error, Refused):
                self._lost_replies.add((kind, name))
            raise
        self._answer_due.set(Deadline(0))
        if self.scope.owns(resource):
            self.created.append(resource)
        return resource

    def run(self, seconds: float) -> Outcome[None]:
        pending = {(call.op.removeprefix("create-"), call.ref) for call in self._engine.settle(*_CREATE_OPS)}
        self._answer_due.set(Deadline(0))
        removal = teardown(self._engine.cleanup_phase(seconds), self.scope, known=self.created)
        if not removal.verified:  # Nothing tells whether the engine acted on these.
            pending |= self._lost_replies
        pending -= {(each.kind, each.name) for each in removal.value.removed + removal.remaining}
        outcome = Outcome(None, changed=bool(pending))
        outcome.include(removal)
        # The engine may yet act on these, so they are not known to be gone.
        outcome.remaining += [
            Resource(kind, name if kind == VOLUME else "", name, {}) for kind, name in sorted(pending)
        ]
        return outcome

    def rescue(self) -> None:
        """For the watchdog. It cannot hear the answer to a create that was in flight, so it keeps looking."""
        teardown(self._engine.cleanup_phase(), self.scope)
        while True:
            time.sleep(1)
            is_last = self._answer_due.overdue_by() >= 0
            teardown(self._engine.cleanup_phase(), self.scope)
            if is_last:
                return
