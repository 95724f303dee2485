# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which container's archive a transfer uses. Docker locks that container meanwhile, so a stop would wait."""

from __future__ import annotations

from collections.abc import Callable

from ..._engine.container_config import never_started_config, shared_labels
from ..._engine.engine import Engine
from ..._model.errors import Refused
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import Container, Resource
from ..._model.workspace import is_under
from ..common.gone import noticing_removal
from ..helper.temporary import TemporaryHelper
from .paths import ResolvedPath

Transfer = Callable[[Resource], object]  # It is given the container whose archive to use.


class Route:
    """Through the main container itself. That suits a job, which runs no command while it moves files."""

    def __init__(self, engine: Engine, keys: LabelKeys, main: Container) -> None:
        self.engine = engine
        self.keys = keys
        self.main = main

    def run(self, path: ResolvedPath, transfer: Transfer) -> Outcome[None]:
        outcome = Outcome(None)
        with outcome.catching(), noticing_removal(self.engine, self.main):
            transfer(self.main.resource)
            outcome.verified = True
        return outcome


class HelperRoute(Route):
    """Through a never-started container with the same volumes, which is removed again."""

    def run(self, path: ResolvedPath, transfer: Transfer) -> Outcome[None]:
        # A container has its own writable root, and its own /etc/hosts and the like.
        is_shared = path.mount.type != "root" or (self.main.read_only and not is_under(path.path, "/etc"))
        if not (is_shared and self.engine.traits.archive_locks_container):
            return super().run(path, transfer)
        helper = TemporaryHelper(self.engine, self.keys, shared_labels(self.keys, self.main), "transfer")

        def work() -> None:
            with noticing_removal(self.engine, self.main):
                transfer(self._create(helper))

        return helper.during(work)

    def _create(self, helper: TemporaryHelper) -> Resource:
        config = never_started_config(
            self.main.image_id, helper.labels, VolumesFrom=[self.main.id], ReadonlyRootfs=True
        )
        try:
            return helper.create(config)
        except Refused:  # Its image may be gone, which is no reason to hold back a stopped sandbox's files.
            if self.engine.inspect(self.main.resource).alive:
                raise
            return self.main.resource
