# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs a job's steps in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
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

_LINES_SHOWN = 15


class Step(NamedTuple):
    name: str
    command: Command
    cut_network: bool


@dataclass
class StepResult:
    name: str
    outcome: Outcome[ExecResult]


def run_steps(
    engine: Engine, keys: LabelKeys, containers: SandboxContainers, steps: Sequence[Step], sensitive: list[str]
) -> Outcome[list[StepResult]]:
    """The first step that fails is the last. Its message quotes its output, with the `sensitive` values masked."""
    outcome: Outcome[list[StepResult]] = Outcome([])
    for number, step in enumerate(steps, 1):
        ran = _run_step(engine, keys, containers, step)
        outcome.value.append(StepResult(step.name, ran))
        if ran.failed:
            heading = f"Step {number} of {len(steps)}, {quoted(step.name)}, failed."
            output = quote_output(ran.value.stdout, ran.value.stderr, _LINES_SHOWN, sensitive)
            ran.problems = [" ".join([heading, *ran.problems]), *output]
        outcome.include(ran)
        if ran.failed:
            break
    return outcome


def _run_step(engine: Engine, keys: LabelKeys, containers: SandboxContainers, step: Step) -> Outcome[ExecResult]:
    outcome = Outcome(ExecResult())
    with outcome.catching(verified_by=PreconditionFailed), noticing_removal(engine, containers.main):
        main = engine.inspect(containers.main.resource)
        if step.cut_network:
            lifecycle.cut_network(engine, main)
        command = step.command._replace(timeout=min(step.command.timeout, engine.deadline.left()))
        return run_command(engine, keys, containers._replace(main=main), command)
    if outcome.cancelled:
        outcome.value.rc = CANCELLED_CODE
    return outcome
