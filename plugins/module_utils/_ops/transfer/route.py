# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which container's archive a transfer uses. Docker locks that container meanwhile, so a stop would wait."""

from __future__ import annotations

import os
from collections.abc import Callable

from ..._engine.container_config import transfer_config
from ..._engine.engine import Engine
from ..._model.errors import Refused
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import CONTAINER, Container, Resource
from ..._model.scope import HelperScope
from ..._model.spec import container_name
from ..._model.workspace import is_under
from ..common.inventory import noticing_removal
from ..common.watchdog import watchdog
from ..teardown.rollback import Rollback
from .paths import ResolvedPath

Transfer = Callable[[Resource], object]  # It is given the container whose archive to use.


class Route:
    """Through the main container itself. That suits a job, which runs no command while it moves files."""

    def __init__(self, engine: Engine, keys: LabelKeys, main: Container) -> None:
        self.engine = engine
        self.keys = keys
        self.main = main

    def run(self, path: ResolvedPath, transfer: Transfer) -> Outcome[None]:
        return self._attempt(lambda: transfer(self.main.resource))

    def _attempt(self, work: Callable[[], object]) -> Outcome[None]:
        outcome = Outcome(None)
        with outcome.catching(), noticing_removal(self.engine, self.main):
            work()
            outcome.verified = True
        return outcome


class HelperRoute(Route):
    """Through a never-started container with the same volumes, which is removed again."""

    def run(self, path: ResolvedPath, transfer: Transfer) -> Outcome[None]:
        # A container has its own writable root, and its own /etc/hosts and the like.
        is_shared = path.mount.type != "root" or (self.main.read_only and not is_under(path.path, "/etc"))
        if not (is_shared and self.engine.traits.archive_locks_container):
            return super().run(path, transfer)
        name = self.main.labels[self.keys.id]
        helper_name = f"{container_name(self.keys, name)}_{os.urandom(4).hex()}_transfer"
        rollback = Rollback(self.engine, HelperScope(self.keys, name, helper_name))
        with watchdog(self.engine, rollback.rescue):
            outcome = self._attempt(lambda: transfer(self._create_helper(rollback, helper_name)))
            transferred = outcome.verified
            outcome.include_cleanup(rollback.run(self.engine.api_timeout))
        outcome.changed = bool(outcome.remaining)
        outcome.verified &= transferred
        with outcome.catching():
            self.engine.raise_if_cancelled()  # It may have come during the removal.
        return outcome

    def _create_helper(self, rollback: Rollback, name: str) -> Resource:
        config = transfer_config(self.keys, self.main)
        try:
            return rollback.track(CONTAINER, name, lambda: self.engine.create_container(name, config))
        except Refused:  # Its image may be gone, which is no reason to hold back a stopped sandbox's files.
            if self.engine.inspect(self.main.resource).alive:
                raise
            return self.main.resource
