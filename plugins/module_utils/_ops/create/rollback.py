# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes back what one create did: what it made is removed, and what it only started is stopped again."""

from __future__ import annotations

import os
from contextlib import suppress

from ..._engine.deadline import Deadline
from ..._engine.engine import Engine
from ..._model.errors import EngineError
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import CONTAINER, VOLUME, Resource
from ..._model.sandbox import Sandbox
from ..._model.scope import InstanceScope
from ..common import lifecycle
from ..common.inventory import list_labelled
from ..teardown.rollback import Rollback

WAIT_FOR_RIVAL = 5.0


class CreateRollback(Rollback):
    def __init__(self, engine: Engine, keys: LabelKeys, name: str) -> None:
        self.instance = os.urandom(8).hex()
        self.restarted: list[Resource] = []  # Containers that were there before, stopped.
        self.unlabelled: list[Resource] = []  # What the engine has made unasked. It is reported, and not removed.
        self.lost_name_race = False  # A rival create of the same name has the main container.
        super().__init__(engine, InstanceScope(keys, name, self.instance))

    @property
    def is_needed(self) -> bool:
        return self.attempted or bool(self.restarted)

    def run(self, seconds: float) -> Outcome[None]:
        starting = {call.ref for call in self._engine.settle("start-container")}
        if not self.attempted:
            outcome = lifecycle.stop(self._engine, self.restarted)
            outcome.remaining += [
                each for each in self.restarted if each.name in starting and each not in outcome.remaining
            ]
            return outcome
        if self.lost_name_race and any(each.kind == VOLUME for each in self.created):
            self._wait_for_rival(self._engine.cleanup_phase(seconds))
        outcome = super().run(seconds)
        outcome.remaining += self.unlabelled
        return outcome

    def _wait_for_rival(self, engine: Engine) -> None:
        """Our volume stays if the rival's container comes up on it. If the rival fails too, it is ours to remove."""
        patience = Deadline(min(WAIT_FOR_RIVAL, engine.deadline.left() / 2))
        with suppress(EngineError):  # The teardown will report it.
            while not patience.passed():
                rival = Sandbox(self.scope.keys, None, list_labelled(engine, CONTAINER, self.scope.identity_labels))
                if all(each.state == "running" for each in rival.main_containers()):
                    return
                engine.pause(0.1)
