# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Keeps a long transfer from delaying a stop, on an engine that locks a container for the whole of one."""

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


def through_helper(
    engine: Engine, keys: LabelKeys, main: Container, path: ResolvedPath, transfer: Transfer
) -> Outcome[None]:
    """Runs `transfer` on a never-started container with the same volumes, and removes that container again."""
    outcome, name = Outcome(None), main.labels[keys.id]
    helper_name = f"{container_name(keys, name)}_{os.urandom(4).hex()}_transfer"
    rollback = Rollback(engine, HelperScope(keys, name, helper_name))

    def create_helper() -> Resource:
        config = transfer_config(keys, main)
        try:
            return rollback.track(CONTAINER, helper_name, lambda: engine.create_container(helper_name, config))
        except Refused:  # The engine's disk may be full, which is no reason to hold back a stopped sandbox's files.
            if engine.inspect(main.resource).alive:
                raise
            return main.resource

    if not engine.traits.archive_locks_container or not _is_shared(main, path):
        with outcome.catching(), noticing_removal(engine, main):
            transfer(main.resource)
            outcome.verified = True
        return outcome
    with outcome.catching(), watchdog(engine, rollback.rescue):
        with outcome.catching(), noticing_removal(engine, main):
            transfer(create_helper())
        transferred = not outcome.has_errors
        outcome.include_cleanup(rollback.run(engine.api_timeout))
        outcome.verified &= transferred
        outcome.changed = bool(outcome.remaining)
    return outcome


def _is_shared(main: Container, path: ResolvedPath) -> bool:
    """A container has its own writable root, and its own /etc/hosts and the like."""
    return path.mount.type != "root" or (main.read_only and not is_under(path.path, "/etc"))
