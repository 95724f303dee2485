# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A helper container that one task makes, uses and removes, whatever ends that task."""

from __future__ import annotations

import os
from collections.abc import Callable

from ..._engine.container_config import Config, with_role
from ..._engine.engine import Engine
from ..._model.errors import PreconditionFailed, VerificationFailed
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import CONTAINER, Resource
from ..._model.scope import HelperScope
from ..._model.spec import container_name
from ..common.watchdog import watchdog
from ..teardown.rollback import Rollback


class TemporaryHelper:
    """`labels` are the sandbox's."""

    def __init__(self, engine: Engine, keys: LabelKeys, labels: dict[str, str], role: str) -> None:
        self.labels = with_role(keys, labels, role)
        self._engine = engine
        self._name = f"{container_name(keys, labels[keys.id])}_{os.urandom(4).hex()}_{role}"
        self._rollback = Rollback(engine, HelperScope(keys, labels[keys.id], self._name))

    def during(self, work: Callable[[], object]) -> Outcome[None]:
        """`work` may call `create` once. The outcome is verified if `work` was done and the helper is gone."""
        outcome = Outcome(None)
        with watchdog(self._engine, self._rollback.rescue):
            with outcome.catching(verified_by=PreconditionFailed):
                work()
                outcome.verified = True
            was_done = outcome.verified
            outcome.include_cleanup(self._rollback.run(self._engine.api_timeout))
        outcome.changed = bool(outcome.remaining)
        outcome.verified &= was_done
        with outcome.catching():
            self._engine.raise_if_cancelled()  # It may have come during the removal.
        return outcome

    def create(self, config: Config) -> Resource:
        return self._rollback.track(CONTAINER, self._name, lambda: self._engine.create_container(self._name, config))

    def run_to_the_end(self, container: Resource) -> tuple[int, str]:
        """Its exit code, and the end of its output."""
        self._engine.start(container)
        self._engine.wait(container)
        after = self._engine.inspect(container)
        if after.alive or after.resource.never_started:
            words = f"the engine said that it had run, but its state is {after.state}"
            raise VerificationFailed("wait-container", container.name, 200, words)
        return after.exit_code, self._engine.logs(container)
