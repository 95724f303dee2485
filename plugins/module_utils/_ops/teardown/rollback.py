# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Keeps account of the resources that one task makes, so that exactly those can be taken back."""

from __future__ import annotations

import mmap
import time
from collections.abc import Callable

from ..._engine.deadline import Deadline, SharedDeadline
from ..._engine.engine import Engine
from ..._model.errors import EngineError, Refused
from ..._model.outcome import Outcome
from ..._model.resources import KINDS, VOLUME, Resource
from ..._model.scope import OwnedScope
from ..common.inventory import list_resources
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
        # The create call that is in flight, in memory that a watchdog sees too.
        self._answer_due = SharedDeadline(Deadline(0))
        self._awaited_name = mmap.mmap(-1, mmap.PAGESIZE)

    def track(self, kind: str, name: str, create: Callable[[], Resource]) -> Resource:
        """Makes one create call. For a volume whose name is taken, that returns someone else's."""
        self.attempted = True
        self._awaited_name[:] = name.encode().ljust(mmap.PAGESIZE)
        self._answer_due.set(Deadline(self._engine.api_timeout))
        try:
            resource = create()
        except EngineError as error:
            if isinstance(error, Refused):
                self._answer_due.set(Deadline(0))
            else:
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
        """For the watchdog. It cannot hear the answer to a create that was in flight, so it waits to see the result."""
        awaited = self._awaited_name[:].decode().rstrip()
        while self._answer_due.overdue_by() < 0 and not self._is_listed(awaited):
            time.sleep(0.5)
        if teardown(self._engine.cleanup_phase(), self.scope).failed:  # The module's own removal may be under way.
            time.sleep(1)
            teardown(self._engine.cleanup_phase(), self.scope)

    def _is_listed(self, name: str) -> bool:
        listing = list_resources(self._engine.cleanup_phase(), self.scope.identity_labels)
        return any(each.name == name for each in listing.resources)
