# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The ledger's entry for the containers, volumes and network that one create makes."""

from __future__ import annotations

import math
import os
import time
from contextlib import suppress

from .._base.errors import EngineError, PreconditionFailed
from .._base.units import format_timestamp
from .._core.engine.deadline import Deadline
from .._core.engine.engine import Engine
from .._core.ledger import Made
from .._core.report.message import describe_all
from .._core.report.outcome import Outcome
from .._core.resources.labels import LabelKeys, has_labels
from .._core.resources.listing import list_labelled, list_resources
from .._core.resources.objects import CONTAINER, VOLUME, Resource
from .._core.resources.sandboxes import Sandbox
from .._core.teardown.scope import OwnedScope

WAIT_FOR_RIVAL = 5.0  # A rival is another task that creates a sandbox of the same name at the same moment.


class InstanceScope(OwnedScope):
    """What one create made, except a volume that a concurrent create of the same name has since mounted."""

    def __init__(self, keys: LabelKeys, name: str, instance: str) -> None:
        super().__init__(keys, name)
        self._instance_label = {keys.instance: instance}

    def owns(self, resource: Resource) -> bool:
        return has_labels(resource.labels, self._instance_label)

    def select(self, resources: list[Resource]) -> list[Resource]:
        rivals = [each for each in resources if not self.owns(each) and not self.keys.has_role(each.labels)]
        return [each for each in resources if self.owns(each) and not any(rival.holds(each) for rival in rivals)]


class Instance(Made):
    """The resources of one create. They share a random label, which tells them from a rival's."""

    def __init__(self, keys: LabelKeys, name: str) -> None:
        self.sandbox_name = name
        self.id = os.urandom(8).hex()
        self.unlabelled: list[Resource] = []  # The engine made these unasked. They are reported, but not removed.
        self.lost_name_race = False
        super().__init__(InstanceScope(keys, name, self.id))

    def labels(self, ttl: float) -> dict[str, str]:
        """Return the collection's own labels for its resources, with a lease that starts now."""
        keys, expires = self.scope.keys, format_timestamp(math.ceil(time.time() + ttl))
        return {**self.scope.identity_labels, keys.instance: self.id, keys.expires: expires}

    def refuse_others(self, engine: Engine) -> None:
        """Raise if anything but this instance has the sandbox's name."""
        listed = list_resources(engine, self.scope.identity_labels).require_complete()
        if others := [each for each in listed if not self.scope.owns(each)]:
            name = self.scope.identity_labels[self.scope.keys.id]
            raise PreconditionFailed(f"Sandbox {name} already exists: {describe_all(others)}. Choose another name.")

    def undo(self, engine: Engine, seconds: float) -> Outcome[None]:
        engine.settle("start-container")
        if self.lost_name_race and any(each.kind == VOLUME for each in self.created):
            self._wait_for_rival(engine.cleanup_phase(seconds))
        outcome = super().undo(engine, seconds)
        outcome.remaining += self.unlabelled
        return outcome

    def _wait_for_rival(self, engine: Engine) -> None:
        """Wait for the rival's container to run, so that our volume stays in use. If the rival fails, we remove it."""
        deadline = Deadline(min(WAIT_FOR_RIVAL, engine.deadline.left() / 2))
        with suppress(EngineError):  # The teardown meets the same error, and reports it.
            while not deadline.passed():
                rival = Sandbox(self.scope.keys, None, list_labelled(engine, CONTAINER, self.scope.identity_labels))
                if all(each.state == "running" for each in rival.main_containers()):
                    return
                engine.pause(0.1)
