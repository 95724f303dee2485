# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Keeps account of what one create does, so that exactly that can be taken back."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress

from ..._engine.deadline import Deadline
from ..._engine.engine import Engine
from ..._model.errors import EngineError, Refused
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import CONTAINER, KINDS, VOLUME, Resource
from ..._model.sandbox import Sandbox
from ..._model.scope import InstanceScope
from ..common import lifecycle
from ..common.inventory import list_labelled
from ..teardown.sweep import teardown

WAIT_FOR_RIVAL = 5.0


class Rollback:
    """Every resource has the instance label from birth, so even one whose create call was lost is found."""

    def __init__(self, engine: Engine, keys: LabelKeys, name: str) -> None:
        self.instance = os.urandom(8).hex()
        self.scope = InstanceScope(keys, name, self.instance)
        self.created: list[Resource] = []
        self.restarted: list[Resource] = []  # Containers that were there before, stopped.
        self.lost_name_race = False  # A rival create of the same name has the main container.
        self._engine = engine
        self._attempted = False
        self._lost_replies: set[tuple[str, str]] = set()  # By kind and name.

    @property
    def is_needed(self) -> bool:
        return self._attempted or bool(self.restarted)

    def track(self, kind: str, name: str, create: Callable[[], Resource]) -> Resource:
        """Makes one create call. For a volume whose name is taken, that returns someone else's."""
        self._attempted = True
        try:
            resource = create()
        except EngineError as error:
            if not isinstance(error, Refused):
                self._lost_replies.add((kind, name))
            raise
        if self.scope.owns(resource):
            self.created.append(resource)
        return resource

    def run(self, seconds: float) -> Outcome[None]:
        if not self._attempted:
            return lifecycle.stop(self._engine, self.restarted)
        engine = self._engine.cleanup_phase(seconds)
        pending = {(kind, name) for kind in KINDS for name in engine.unanswered(f"create-{kind}")}
        if self.lost_name_race and any(each.kind == VOLUME for each in self.created):
            self._let_rival_settle(engine)
        removal = teardown(engine, self.scope, known=self.created)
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
        """For the watchdog. The second pass is for a call that was in flight when the module died."""
        teardown(self._engine.cleanup_phase(), self.scope)
        time.sleep(1)
        teardown(self._engine.cleanup_phase(), self.scope)

    def _let_rival_settle(self, engine: Engine) -> None:
        """Our volume stays if the rival's container comes up on it. If the rival fails too, it is ours to remove."""
        patience = Deadline(min(WAIT_FOR_RIVAL, engine.deadline.left() / 2))
        with suppress(EngineError):  # The teardown will report it.
            while not patience.passed():
                rival = Sandbox(self.scope.keys, None, list_labelled(engine, CONTAINER, self.scope.identity_labels))
                if all(each.state == "running" for each in rival.main_containers()):
                    return
                engine.pause(0.1)
