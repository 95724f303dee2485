# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes a sandbox exist and run, or takes back all that it did."""

from __future__ import annotations

from dataclasses import dataclass

from ..._engine.engine import Engine
from ..._model.errors import VerificationFailed
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import Container
from ..._model.spec import SandboxSpec
from ..common.watchdog import watchdog
from ..info.describe import SandboxInfo, describe_sandboxes
from .converge import Convergence


@dataclass
class CreateResult:
    sandbox: SandboxInfo | None = None


def create(
    engine: Engine, keys: LabelKeys, spec: SandboxSpec, *, recreate: bool = False, check_mode: bool = False
) -> Outcome[CreateResult]:
    convergence = Convergence(engine, keys, spec, recreate=recreate)
    if check_mode:
        return _predict(engine, keys, spec.name, convergence)
    outcome, rollback = Outcome(CreateResult()), convergence.rollback
    with outcome.catching(), watchdog(engine, rollback.rescue):
        converged = convergence.run()
        outcome.include(converged)
        outcome.diff = converged.diff
        if converged.value:
            if rollback.lost_name_race:  # What was made for the container that lost.
                outcome.include_cleanup(rollback.run(engine.api_timeout))
            with outcome.catching():
                outcome.value.sandbox = _seen_running(engine.next_phase(), keys, spec.name, converged.value.main)
                outcome.verified = True
        if outcome.failed and rollback.is_needed:
            outcome.include_cleanup(rollback.run(engine.api_timeout))
    return outcome


def _predict(engine: Engine, keys: LabelKeys, name: str, convergence: Convergence) -> Outcome[CreateResult]:
    outcome, predicted = Outcome(CreateResult()), convergence.predict()
    outcome.include(predicted)
    outcome.diff = predicted.diff
    if not outcome.failed:
        with outcome.catching():
            outcome.value.sandbox = next(iter(describe_sandboxes(engine, keys, name)), None)
    return outcome


def _seen_running(engine: Engine, keys: LabelKeys, name: str, main: Container) -> SandboxInfo:
    for sandbox in describe_sandboxes(engine, keys, name):
        mains = [each.id for each in sandbox.containers if not keys.is_helper(each.labels)]
        if sandbox.state == "running" and mains == [main.id]:
            return sandbox
    raise VerificationFailed(
        "start-container",
        main.name,
        204,
        "the final check does not show it running as the only main container",
    )
