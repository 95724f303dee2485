# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs a job's steps in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._engine.engine import Engine
from ..._model.command import Command
from ..._model.errors import CANCELLED_CODE, PreconditionFailed
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.sandbox import SandboxContainers
from ..._text.display import quoted
from ..common import lifecycle
from ..common.inventory import noticing_removal
from ..execute.diagnosis import quote_output
from ..execute.run import ExecResult, run_command

ON_SUCCESS, ON_FAILURE, ALWAYS = WHEN = ("on_success", "on_failure", "always")
_LINES_SHOWN = 15


class Step(NamedTuple):
    name: str
    command: Command
    cut_network: bool
    allow_failure: bool
    when: str


@dataclass
class StepResult:
    name: str
    outcome: Outcome[ExecResult]


@dataclass
class StepsResult:
    steps: list[StepResult] = field(default_factory=list)
    culprit: ExecResult | None = None  # Of the first step that failed the job.
    stopped: bool = False  # Whether the sandbox is known to be stopped now.


def run_steps(
    engine: Engine, keys: LabelKeys, containers: SandboxContainers, steps: Sequence[Step], sensitive: list[str]
) -> Outcome[StepsResult]:
    """The message of a step that fails quotes its output, with the `sensitive` values masked."""
    outcome, cut_network = Outcome(StepsResult(), verified=True), False
    result = outcome.value
    for number, step in enumerate(steps, 1):
        cut_network |= step.cut_network  # Also if this step is skipped, as the later ones count on it.
        if step.when not in (ALWAYS, ON_FAILURE if result.culprit else ON_SUCCESS):
            continue
        ran = _run_step(engine, keys, containers, step._replace(cut_network=cut_network), restart=result.stopped)
        result.steps.append(StepResult(step.name, ran))
        result.stopped = ran.value.stopped
        heading = f"Step {number} of {len(steps)}, {quoted(step.name)}, failed"
        if ran.failed and step.allow_failure and _is_own_failure(engine, containers, ran):
            ran.warnings.append(" ".join([f"{heading}, which is allowed.", *ran.problems]))
            ran.problems = []
        elif ran.failed:
            output = quote_output(ran.value.stdout, ran.value.stderr, _LINES_SHOWN, sensitive)
            ran.problems = [" ".join([f"{heading}.", *ran.problems]), *output]
            result.culprit = result.culprit or ran.value
        outcome.include(ran)
        cannot_go_on = ran.cancelled or ran.sandbox_removed or ran.remaining or ran.engine_silent
        if ran.failed and (cannot_go_on or engine.deadline.passed()):
            break
    return outcome


def _run_step(
    engine: Engine, keys: LabelKeys, containers: SandboxContainers, step: Step, *, restart: bool
) -> Outcome[ExecResult]:
    outcome = Outcome(ExecResult())
    with outcome.catching(verified_by=PreconditionFailed), noticing_removal(engine, containers.main):
        containers = containers._replace(main=engine.inspect(containers.main.resource))
        if restart:
            containers = containers.as_running(keys)
            outcome.include(lifecycle.restart(engine, keys, containers))
            if outcome.failed:
                return outcome
        if step.cut_network:
            lifecycle.cut_network(engine, containers.main)
        command = step.command._replace(timeout=min(step.command.timeout, engine.deadline.left()))
        return run_command(engine, keys, containers, command)
    if outcome.cancelled:
        outcome.value.rc = CANCELLED_CODE
    return outcome


def _is_own_failure(engine: Engine, containers: SandboxContainers, ran: Outcome[ExecResult]) -> bool:
    """Its exit code or its own deadline. Not the engine, the job's deadline, or a stop of the sandbox from outside."""
    if not (ran.value.rc and ran.verified) or ran.failures or ran.remaining or ran.cancelled or ran.sandbox_removed:
        return False
    if ran.value.timed_out:
        return not engine.deadline.passed()
    with ran.catching():
        return engine.inspect(containers.main.resource).alive
    return False
