# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs a job's steps in order, with the variables that CI tools expect."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from .._base.errors import CANCELLED_CODE
from .._base.text import display
from .._base.text.terminal import Hidden
from .._base.workspace import REPO
from .._core.engine.engine import Engine
from .._core.ledger import Ledger
from .._core.link.live_feed import distinct_labels
from .._core.report.outcome import Outcome
from .._core.resources.listing import noticing_removal
from .._core.resources.objects import Image
from .._core.resources.sandboxes import SandboxContainers
from .._sandbox.container.container_spec import DOCKER, ContainerSpec, service_name
from .._sandbox.container.meter import Counters
from .._sandbox.disk.watch import DiskWatch
from .._sandbox.network.basics import PROXY, PROXY_PORT, PROXY_ROLES
from .._sandbox.sandbox_spec import SandboxSpec
from .._sandbox.services.monitor import SidecarMonitor
from .._sandbox.start import cut_bridge
from .._sandbox.step.command import Command, ExecResult, Title
from .._sandbox.step.command_run import Site, require_running, run_command
from .._sandbox.step.output import quote_output
from .git.options import Checkout
from .when import is_due

if TYPE_CHECKING:
    from .._sandbox.network.egress import Egress


class Step(NamedTuple):
    name: str
    command: Command
    cut_network: bool
    allow_failure: bool
    when: str
    container: ContainerSpec | None  # None for a step in the main container.


@dataclass
class StepResult:
    name: str
    outcome: Outcome[ExecResult]


@dataclass
class StepsResult:
    sandbox: SandboxContainers  # A cut of the network takes the proxy away.
    steps: list[StepResult] = field(default_factory=list)
    first_failure: ExecResult | None = None  # That of the first step that failed the job.
    egress: list[Egress] = field(default_factory=list)
    dead_services: list[str] = field(default_factory=list)
    has_lost_a_service: bool = False  # One that the job needs.
    has_lost_the_proxy: bool = False
    has_lost_an_inner_process: bool = False  # To the memory limit of the engine inside.

    @property
    def stopped(self) -> bool:
        """Whether the last step has left the sandbox stopped."""
        return bool(self.steps) and self.steps[-1].outcome.value.stopped


class StepsRun:
    def __init__(
        self,
        engine: Engine,
        ledger: Ledger,
        spec: SandboxSpec,
        steps: Sequence[Step],
        images: Mapping[str, Image],
        sandbox: SandboxContainers,
        disk: DiskWatch,
    ) -> None:
        self.engine = engine
        self.ledger = ledger
        self.keys = ledger.keys
        self.steps = steps
        self.images = images
        self.caches_home = spec.caches_home
        self.disk = disk
        self.counters: Counters | None = None  # The main container's, from the end of its last step, if still valid.
        self.sidecars = SidecarMonitor(ledger.keys, spec.containers, hidden_in_services(spec, steps))
        self.is_network_cut = False  # It becomes true once a cut has been verified.
        self.result = StepsResult(sandbox)
        self.outcome = Outcome(self.result)

    def run(self) -> Outcome[StepsResult]:
        engine, outcome, result, wants_cut = self.engine, self.outcome, self.result, False
        labels = distinct_labels([step.name for step in self.steps])
        for number, step in enumerate(self.steps, 1):
            wants_cut |= step.cut_network  # This holds even if the step is skipped, since later steps count on it.
            has_failed = outcome.has_errors or self.sidecars.has_lost_a_needed_service
            if not is_due(step.when, has_failed=has_failed):
                continue
            place = f"Step {number} of {len(self.steps)}"
            ran = self._run_step(step, labels[number - 1], place, wants_cut)
            result.steps.append(StepResult(step.name, ran))
            heading = f"{place}, {display.quoted(step.name)}, failed"
            if is_allowed := ran.failed and step.allow_failure and self._is_own_failure(ran):
                outcome.include_allowed(ran, f"{heading}, which is allowed.")
            else:
                self._include(step, heading, ran)
            # After a cut that is in doubt, a second try would find nothing left to cut, and so would check nothing.
            if ran.is_cut_short or ran.remaining or ran.engine_silent or wants_cut != self.is_network_cut:
                break
            with outcome.catching(), noticing_removal(engine, result.sandbox.main):
                self.sidecars.look(engine.next_phase(), result.sandbox, after_stop=result.stopped)
            if outcome.is_cut_short or (
                ran.failed and not is_allowed and (engine.deadline.passed() or self.disk.error)
            ):
                break
        if not (outcome.is_cut_short or outcome.engine_silent):
            with outcome.catching():
                self._read_egress(engine.next_phase())
        self._report_dead_sidecars()
        return outcome

    def _run_step(self, step: Step, label: str, place: str, wants_cut: bool) -> Outcome[ExecResult]:
        engine, result = self.engine, self.result
        outcome = Outcome(ExecResult(stopped=result.stopped))
        with outcome.catching(), noticing_removal(engine, result.sandbox.main):
            self._make_ready(outcome, wants_cut)
            if not outcome.has_errors:
                title = Title(label, f"{place}, {display.one_line(step.name)}", step.allow_failure)
                command = step.command._replace(title=title, timeout=min(step.command.timeout, engine.deadline.left()))
                site = Site(self.keys, result.sandbox.main, result.sandbox, self.disk)
                if step.container:
                    self._run_in_own_container(site, step.container, command, outcome)
                else:
                    ran = run_command(engine, site, command, self.counters, self._look_before_stop)
                    outcome.value, self.counters = outcome.conclude(ran), ran.value.counters
        if outcome.cancelled and outcome.value.rc is None:
            outcome.value.rc = CANCELLED_CODE
        return outcome

    def _run_in_own_container(
        self, job: Site, spec: ContainerSpec, command: Command, outcome: Outcome[ExecResult]
    ) -> None:
        from .own_container import StepContainer, StepImage

        engine = self.engine
        image = StepImage(spec, self.images[spec.image], has_own_user=bool(command.user), shares_home=self.caches_home)
        require_running(self.keys, job.container)  # Podman would silently start a stopped sandbox again.
        with StepContainer(engine, self.ledger, job, image).running(outcome) as site:
            command = command._replace(timeout=min(command.timeout, engine.deadline.left()))
            outcome.value = outcome.conclude(run_command(engine, site, command, None, self._look_before_stop))

    def _make_ready(self, outcome: Outcome[ExecResult], wants_cut: bool) -> None:
        """Cut the network and restart the sandbox, as far as that is due."""
        engine, keys, result = self.engine, self.keys, self.result
        result.sandbox = result.sandbox._replace(main=engine.inspect(result.sandbox.main.resource))
        if wants_cut and result.sandbox.with_roles(keys, PROXY_ROLES):
            self._read_egress(engine)
            from .._sandbox.network.cut import remove_proxy

            result.sandbox = outcome.include(remove_proxy(engine, keys, result.sandbox))
        if result.stopped and not outcome.has_errors:
            result.sandbox, self.counters = result.sandbox.as_running(keys), None
            watched = engine.guarded_by(self.disk.check)
            from .._sandbox.restart import restart_sandbox

            restart = restart_sandbox(watched, keys, result.sandbox, engine.deadline.left())
            outcome.value.stopped = outcome.include(restart)
        if wants_cut and not outcome.has_errors:
            if outcome.include(cut_bridge(engine, self.ledger, result.sandbox)):
                self.counters = None
            self.is_network_cut = not outcome.has_errors
            result.sandbox = result.sandbox._replace(main=result.sandbox.main._replace(networks=frozenset()))

    def _include(self, step: Step, heading: str, ran: Outcome[ExecResult]) -> None:
        """Add a step to the outcome. A failure gets the heading, and the end of the step's output."""
        if ran.failed:
            output = quote_output(ran.value.ends, step.command.known_secrets)
            ran.summarise(f"{heading}.", output)
            if self.is_network_cut and any(str(PROXY_PORT) in line for each in output for line in each.lines):
                ran.problems.append(f"Port {PROXY_PORT} was the proxy's port. network: none has removed the proxy.")
            self.result.first_failure = self.result.first_failure or ran.value
        self.outcome.include(ran)

    def _is_own_failure(self, ran: Outcome[ExecResult]) -> bool:
        """Whether the step failed by its exit code, its memory or its own deadline, and by nothing else."""
        result = ran.value
        is_other_failure = ran.failures or ran.remaining or ran.is_cut_short or result.log_is_incomplete
        if not (result.rc or result.out_of_memory) or not ran.verified or is_other_failure or self.disk.error:
            return False
        if result.timed_out:
            return not self.engine.deadline.passed()
        with ran.catching():  # A stop from outside gives the command an exit code too.
            return self.engine.inspect(self.result.sandbox.main.resource).alive
        return False

    def _look_before_stop(self) -> None:
        with self.outcome.catching():
            self.sidecars.look_before_stop(self.engine, self.result.sandbox)

    def _read_egress(self, engine: Engine) -> None:
        if self.result.sandbox.with_roles(self.keys, [PROXY]):
            from .._sandbox.network.egress import read_egress

            self.result.egress = self.outcome.include(read_egress(engine, self.keys, self.result.sandbox))

    def _report_dead_sidecars(self) -> None:
        outcome, dead = self.outcome, self.sidecars.dead
        self.result.dead_services = [name for role in dead if (name := service_name(role))]
        self.result.has_lost_a_service = self.sidecars.has_lost_a_needed_service
        self.result.has_lost_the_proxy = any(role in PROXY_ROLES for role in dead)
        self.result.has_lost_an_inner_process = DOCKER in dead and dead[DOCKER].is_out_of_memory
        for each in dead.values():
            if outcome.has_errors or self.sidecars.has_lost_a_needed_service:
                outcome.problems += [each.sentence, each.quote]
            else:
                outcome.warnings.append(f"{each.sentence}\n{each.quote}".removesuffix("\n"))


def hidden_in_services(spec: SandboxSpec, steps: Sequence[Step]) -> Hidden:
    containers = [each for each in spec.containers if each.role is None or service_name(each.role)]
    values = [
        *(value for each in containers for value in each.masked_env.values()),
        *(value for step in steps for value in (*step.command.sensitive_values(), *step.command.secrets.values())),
    ]
    return Hidden(values, steps[0].command.known_secrets)


def job_variables(checkout: Checkout | None, given: Collection[str]) -> dict[str, str]:
    """Return the variables for each step, except those whose names the job's env has `given`."""
    variables = {"CI": "true", "CI_PROJECT_DIR": REPO, "PYTHONUNBUFFERED": "1"}
    if checkout:
        variables.update(CI_COMMIT_SHA=checkout.commit, CI_COMMIT_REF_NAME=checkout.ref_name)
    if checkout and "GIT_CONFIG_COUNT" not in given:  # Git would refuse a step whose user does not own the checkout.
        variables.update(GIT_CONFIG_COUNT="1", GIT_CONFIG_KEY_0="safe.directory", GIT_CONFIG_VALUE_0="*")
    return {name: value for name, value in variables.items() if name not in given}
