# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs a job's steps in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._engine.engine import Engine
from ..._model import proxy
from ..._model.command import Command, Title
from ..._model.errors import CANCELLED_CODE, PreconditionFailed
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.sandbox import SandboxContainers
from ..._text.display import one_line, quoted
from ..common import lifecycle
from ..common.gone import noticing_removal
from ..common.helpers import dead_helpers
from ..execute.diagnosis import quote_output
from ..execute.run import ExecResult, run_command, stopping_watchdog
from ..helper.egress import Egress, cut_egress, read_egress

ON_SUCCESS, ON_FAILURE, ALWAYS = WHEN = ("on_success", "on_failure", "always")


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
    containers: SandboxContainers  # A cut takes some of them away.
    steps: list[StepResult] = field(default_factory=list)
    culprit: ExecResult | None = None  # Of the first step that failed the job.
    stopped: bool = False  # Whether the sandbox is known to be stopped now.
    egress: list[Egress] = field(default_factory=list)
    dead_helpers: dict[str, str] = field(default_factory=dict)  # A report for each role.


def run_steps(
    engine: Engine, keys: LabelKeys, containers: SandboxContainers, steps: Sequence[Step], sensitive: list[str]
) -> Outcome[StepsResult]:
    """The message of a step that fails quotes its output, with the `sensitive` values masked."""
    with stopping_watchdog(engine, containers):
        return _StepsRun(engine, keys, containers, sensitive).run(steps)


class _StepsRun:
    def __init__(self, engine: Engine, keys: LabelKeys, containers: SandboxContainers, sensitive: list[str]) -> None:
        self.engine = engine
        self.keys = keys
        self.sensitive = sensitive
        self.is_cut_in_doubt = False  # A second try would find nothing left to cut, and so check nothing.
        self.result = StepsResult(containers)
        self.outcome = Outcome(self.result, verified=True)

    def run(self, steps: Sequence[Step]) -> Outcome[StepsResult]:
        engine, outcome, result, cut_network = self.engine, self.outcome, self.result, False
        for number, step in enumerate(steps, 1):
            cut_network |= step.cut_network  # Also if this step is skipped, as the later ones count on it.
            if step.when not in (ALWAYS, ON_FAILURE if result.culprit else ON_SUCCESS):
                continue
            title = Title(step.name, f"Step {number} of {len(steps)}, {one_line(step.name)}", step.allow_failure)
            ran = self._run_step(step.command._replace(title=title), cut_network)
            result.steps.append(StepResult(step.name, ran))
            result.stopped = ran.value.stopped
            heading = f"Step {number} of {len(steps)}, {quoted(step.name)}, failed"
            if ran.failed and step.allow_failure and _is_own_failure(engine, result.containers, ran):
                ran.warnings.append(" ".join([f"{heading}, which is allowed.", *ran.problems]))
                ran.problems = []
            elif ran.failed:
                output = quote_output(ran.value.ends, self.sensitive, step.command.known_secrets)
                ran.problems = [" ".join([f"{heading}.", *ran.problems]), *output]
                if cut_network and str(proxy.PORT) in "".join(output):
                    ran.problems.append(f"Port {proxy.PORT} was the proxy's port. network: none has removed the proxy.")
                result.culprit = result.culprit or ran.value
            outcome.include(ran)
            if ran.is_cut_short or ran.remaining or ran.engine_silent or self.is_cut_in_doubt:
                return outcome
            if ran.failed and engine.deadline.passed():
                break
        with outcome.catching():
            self._look_at_helpers(engine.next_phase())
        return outcome

    def _run_step(self, command: Command, cut_network: bool) -> Outcome[ExecResult]:
        engine, keys, result, outcome = self.engine, self.keys, self.result, Outcome(ExecResult())
        with outcome.catching(verified_by=PreconditionFailed), noticing_removal(engine, result.containers.main):
            result.containers = result.containers._replace(main=engine.inspect(result.containers.main.resource))
            cuts_egress = cut_network and result.containers.with_roles(keys, proxy.ROLES)
            if result.stopped or cuts_egress:  # Either would wipe out what there is to see.
                self._look_at_helpers(engine)
            self.is_cut_in_doubt = cut_network
            if cuts_egress:
                cut = cut_egress(engine, keys, result.containers)
                outcome.include(cut)
                result.containers = cut.value
            if result.stopped and not outcome.has_errors:
                result.containers = result.containers.as_running(keys)
                outcome.include(lifecycle.restart(engine, keys, result.containers, engine.deadline.left()))
            if outcome.has_errors:
                return outcome
            if cut_network:
                lifecycle.cut_network(engine, result.containers.main)
            self.is_cut_in_doubt = False
            command = command._replace(timeout=min(command.timeout, engine.deadline.left()))
            return run_command(engine, keys, result.containers, command, has_watchdog=True)
        if outcome.cancelled:
            outcome.value.rc = CANCELLED_CODE
        return outcome

    def _look_at_helpers(self, engine: Engine) -> None:
        result = self.result
        result.dead_helpers.update(
            dead_helpers(engine, self.keys, result.containers.helpers, self.sensitive, after_stop=result.stopped)
        )
        if result.containers.with_roles(self.keys, [proxy.PROXY]):
            read = read_egress(engine, self.keys, result.containers)
            result.egress = read.value
            self.outcome.warnings += read.warnings


def _is_own_failure(engine: Engine, containers: SandboxContainers, ran: Outcome[ExecResult]) -> bool:
    """Its exit code or its own deadline. Not the engine, the log, the job's deadline, or a stop from outside."""
    if not (ran.value.rc and ran.verified) or ran.failures or ran.remaining or ran.is_cut_short:
        return False
    if ran.value.log_is_incomplete:
        return False
    if ran.value.timed_out:
        return not engine.deadline.passed()
    with ran.catching():
        return engine.inspect(containers.main.resource).alive
    return False
