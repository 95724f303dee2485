# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Removes objects side by side, and tries again what may pass. It judges nothing: teardown does."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress

from .._runner.engine import Engine
from .._values.deadline import Deadline
from .._values.errors import EngineError, Refused, TimedOut
from .._values.labels import carries
from .._values.message import describe_all
from .._values.objects import CONTAINER, NETWORK, VOLUME, Key, Thing
from .inventory import holders, in_parallel

_RETRY_PAUSE = 0.2
_MANY = 100  # Running containers. With fewer, killing them first costs more than it saves.
_MAY_PASS = re.compile(r"in use|being used|in progress|active endpoints|busy", re.IGNORECASE)


class Removal:
    def __init__(self, engine: Engine, retry_for: float) -> None:
        self.outcomes: dict[Key, EngineError | None] = {}  # How the last attempt on each object went.
        self.listing_errors: list[EngineError] = []
        self._engine = engine
        self._retry_for = retry_for

    def remove(self, things: list[Thing], with_volumes: Collection[str]) -> None:
        """`with_volumes` are the ids of the containers that may take their anonymous volumes along."""
        self._with_volumes = with_volumes
        self._ours = {thing.key for thing in things}
        containers = [thing for thing in things if thing.kind == CONTAINER]
        self._kill_if_many(containers)
        self._persist(containers)
        self._persist([thing for thing in things if thing.kind != CONTAINER])

    def _kill_if_many(self, containers: list[Thing]) -> None:
        """Docker reads the host's whole mount table for each removal, and every running container lengthens it."""

        def kill(container: Thing) -> None:
            with suppress(EngineError):  # The forced removal kills too, and reports what goes wrong.
                self._engine.kill(container)

        # A container run with --rm takes its anonymous volumes along when it is killed.
        running = [each for each in containers if each.state == "running" and each.id in self._with_volumes]
        if len(running) >= _MANY and not self._engine.endpoint.podman:
            in_parallel(kill, running)

    def _persist(self, things: list[Thing]) -> None:
        pending = self._round(things)
        patience = Deadline(self._retry_for)
        while pending and not patience.passed():
            self._engine.pause(min(_RETRY_PAUSE, patience.left()))
            pending = self._round(pending)

    def _round(self, things: list[Thing]) -> list[Thing]:
        """Attempts each once, and returns those worth another try."""
        barred = self._unsafe_networks([thing for thing in things if thing.kind == NETWORK])
        self.outcomes.update(barred)
        in_parallel(self._attempt, [thing for thing in things if thing.key not in barred])
        return [thing for thing in things if _may_pass(self.outcomes[thing.key])]

    def _unsafe_networks(self, networks: list[Thing]) -> dict[Key, EngineError]:
        """Podman would pull a network from under any outsider, and Docker from under a stopped one."""
        try:
            held = holders(self._engine, networks)
        except EngineError as error:
            self.listing_errors.append(error)
            return {network.key: error for network in networks}
        barred: dict[Key, EngineError] = {}
        for network in networks:
            outsiders = [holder for holder in held.get(network.key, []) if holder.key not in self._ours]
            if outsiders and (self._engine.endpoint.podman or any(each.state != "running" for each in outsiders)):
                words = f"not attempted, as it is in use by {describe_all(outsiders)}"
                barred[network.key] = Refused("remove-network", network.name, 409, words)
        return barred

    def _attempt(self, thing: Thing) -> None:
        try:
            now = self._engine.volume_to_remove(thing) if thing.kind == VOLUME else thing
            if now.id == thing.id and carries(now.labels, thing.labels):  # Or the name has passed to someone else.
                self._engine.remove(thing, anonymous_volumes=thing.id in self._with_volumes)
        except EngineError as error:
            if isinstance(error, TimedOut) and self._engine.deadline.passed():
                raise  # Running out of time is one failure, not one for each object left.
            self.outcomes[thing.key] = error
        else:
            self.outcomes[thing.key] = None


def _may_pass(error: EngineError | None) -> bool:
    return isinstance(error, Refused) and (error.code == 409 or bool(_MAY_PASS.search(error.message)))
