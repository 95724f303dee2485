# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A whole job: create, copy in, run the steps, fetch, and always tear down. It only composes the other operations."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ..._engine.engine import Engine
from ..._files.destination import Destination
from ..._files.source import Source, SourceInfo
from ..._files.unpack import FetchResult
from ..._model.cache import CacheSpec
from ..._model.counters import Usage, total_usage
from ..._model.errors import (
    CANCELLED_CODE,
    TIMEOUT_CODE,
    PreconditionFailed,
    SandboxRemoved,
    TimedOut,
    VerificationFailed,
)
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import Container, Resource
from ..._model.sandbox import SandboxContainers
from ..._model.services import describe_helper, service_name
from ..._model.spec import SandboxSpec
from ..._model.workspace import REPO
from ..cache.restore import restore
from ..cache.save import save
from ..common import lifecycle
from ..common.gone import noticing_removal
from ..common.helpers import await_helpers, dead_helpers
from ..common.inventory import list_resources
from ..common.parallel import in_parallel
from ..common.watchdog import watchdog
from ..create.converge import Convergence
from ..execute.run import ExecResult, require_running
from ..helper.egress import Egress, refusal_notes
from ..transfer.copy import copy_into, describe
from ..transfer.route import Route
from .artifacts import Artifact, fetch_artifacts
from .steps import Step, StepResult, run_steps

CLOSING_SECONDS = 600  # What the fetch and the saves get after the job's own timeout, and the teardown too.


class Job(NamedTuple):
    sandbox: SandboxSpec
    src: Source | None
    steps: list[Step]
    artifacts: list[Artifact]
    dest: Destination | None  # None without artifacts.
    keep_on_failure: bool
    caches: list[CacheSpec]


@dataclass
class CacheResult:
    key: str
    restored_from: str | None = None
    saved: bool = False


@dataclass
class JobResult(FetchResult):
    name: str | None = None
    rc: int | None = None
    timed_out: bool = False
    steps: list[StepResult] = field(default_factory=list)
    kept: list[Resource] = field(default_factory=list)
    cache: list[CacheResult] = field(default_factory=list)
    egress: list[Egress] = field(default_factory=list)
    dead_services: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)


def default_ttl(timeout: float, api_timeout: float) -> float:
    """As documented: the job's own time, the fetch, the teardown, and a margin for the stops and looks between."""
    return timeout + 2 * CLOSING_SECONDS + 10 * api_timeout


def run_job(engine: Engine, keys: LabelKeys, job: Job, check_mode: bool) -> Outcome[JobResult]:
    return _JobRun(engine, keys, job).run(check_mode)


class _JobRun:
    def __init__(self, engine: Engine, keys: LabelKeys, job: Job) -> None:
        self.engine = engine
        self.keys = keys
        self.job = job
        self.convergence = Convergence(engine, keys, job.sandbox, must_be_new=True, awaits_helpers=False)
        self.outcome = Outcome(JobResult(name=job.sandbox.name, cache=[CacheResult(each.key) for each in job.caches]))
        self.other_leftovers: list[Resource] = []  # Of a save. The sandbox's teardown does not cover them.
        self.source: SourceInfo | None = None
        self.has_unfit_helper = False  # Then it is the create that has failed, and nothing is kept.
        self.has_run_steps = False
        self.is_stopped = False

    def run(self, check_mode: bool) -> Outcome[JobResult]:
        outcome = self.outcome
        with outcome.catching():
            self._check_paths()
            if check_mode:
                outcome.include(self.convergence.predict())
            else:
                with watchdog(self.engine, self.convergence.rollback.rescue):
                    self._run_to_the_end()
                self.engine.raise_if_cancelled()  # It may have come during the teardown.
        if outcome.cancelled:  # The code of a step that had already failed says more.
            outcome.value.rc = outcome.value.rc or CANCELLED_CODE
        return outcome

    def _check_paths(self) -> None:
        if self.job.src:
            self.source = describe(self.engine, self.job.src)
            self.outcome.warnings += self.source.warnings
        if self.job.dest:
            self.job.dest.require_usable(partial(self.engine.check, "get-archive", ""))

    def _run_to_the_end(self) -> None:
        outcome, created = self.outcome, self.convergence.run()
        outcome.include(created)
        containers = created.value
        if containers:
            with outcome.catching():
                if self._fill_workspace(containers.main):  # The services and the proxy are starting meanwhile.
                    self._await_helpers(containers)
                    self._run_steps(containers)
                else:
                    self._note_dead_helpers(containers)
        self._note_job_timeout()
        if containers and self.has_run_steps and not self.outcome.is_cut_short:
            self._collect(containers)
        if outcome.has_errors:
            outcome.problems += refusal_notes(outcome.value.egress)
        if not (self.has_run_steps or outcome.problems or outcome.failures):  # A teardown clears any other cause.
            outcome.problems.append("No step was run, as the sandbox could not be made ready.")
        keep = self.job.keep_on_failure and outcome.has_errors and not (outcome.is_cut_short or self.has_unfit_helper)
        if not (containers and keep and self._keep(containers)) and self.convergence.rollback.is_needed:
            outcome.include_cleanup(self.convergence.rollback.run(CLOSING_SECONDS))
        outcome.remaining += self.other_leftovers

    def _fill_workspace(self, main: Container) -> bool:
        """Restores the caches and copies the source in. False after a failure."""
        job, outcome = self.job, self.outcome
        for cache, result in zip(job.caches, outcome.value.cache):
            with outcome.catching():
                restored = restore(self.engine, self.keys, main, cache)
                outcome.include(restored)
                result.restored_from = restored.value
            if outcome.failed:
                return False
        if job.src and self.source:
            outcome.include(copy_into(Route(self.engine, self.keys, main), job.src, self.source, REPO))
            return not outcome.failed
        return True

    def _await_helpers(self, containers: SandboxContainers) -> None:
        if not containers.helpers:
            return
        with noticing_removal(self.engine, containers.main):
            main, *helpers = in_parallel(self.engine.inspect, [containers.main.resource, *containers.helpers])
            require_running(self.keys, main)  # Or its end would pass for a service's.
            try:
                await_helpers(self.engine, self.keys, main, helpers)
            except (PreconditionFailed, VerificationFailed):
                self.has_unfit_helper = True
                raise
            except TimedOut:
                awaited = ", ".join(describe_helper(each.labels[self.keys.role]) for each in helpers)
                self.outcome.problems.append(f"No step was run. The job was waiting for these to be ready: {awaited}.")
                raise

    def _note_dead_helpers(self, containers: SandboxContainers) -> None:
        if not (self.outcome.is_cut_short or self.outcome.engine_silent):
            dead = dead_helpers(self.engine.next_phase(), self.keys, containers.helpers, [], after_stop=False)
            self.outcome.problems += dead.values()
            self.has_unfit_helper = bool(dead)

    def _run_steps(self, containers: SandboxContainers) -> None:
        job, outcome = self.job, self.outcome
        sensitive = [
            *job.sandbox.main.env.values(),
            *(text for each in job.sandbox.containers if service_name(each.role) for text in each.env.values()),
            *(text for step in job.steps for text in step.command.sensitive_values()),
            *(text for step in job.steps for text in step.command.secrets.values()),
        ]
        steps = run_steps(self.engine, self.keys, containers, job.steps, sensitive)
        outcome.include(steps)
        self.has_run_steps, self.is_stopped = True, steps.value.stopped
        containers.helpers[:] = steps.value.containers.helpers
        outcome.value.egress, dead = steps.value.egress, steps.value.dead_helpers
        outcome.value.dead_services = [name for role in dead if (name := service_name(role))]
        if outcome.has_errors:
            outcome.problems += dead.values()
        else:
            outcome.warnings += dead.values()
        outcome.value.usage = total_usage(each.outcome.value.usage for each in steps.value.steps)
        culprit = steps.value.culprit or ExecResult(rc=0)
        outcome.value.steps, outcome.value.rc, outcome.value.timed_out = (
            steps.value.steps,
            culprit.rc,
            culprit.timed_out,
        )

    def _note_job_timeout(self) -> None:
        outcome, deadline = self.outcome, self.engine.deadline
        if (
            outcome.has_errors
            and not outcome.cancelled
            and deadline.passed()
            and outcome.value.rc in (None, 0, TIMEOUT_CODE)
        ):
            outcome.value.rc, outcome.value.timed_out = TIMEOUT_CODE, True
            outcome.problems.insert(0, f"The job timed out after {deadline.seconds:g} s.")

    def _collect(self, containers: SandboxContainers) -> None:
        """Fetches the artifacts and, if the job is still green then, saves the caches."""
        engine, job, outcome = self.engine.next_phase(CLOSING_SECONDS), self.job, self.outcome
        job_failed = outcome.has_errors
        to_save = [(cache, result) for cache, result in zip(job.caches, outcome.value.cache) if cache.save]
        if (job.artifacts or (to_save and not job_failed)) and not (outcome.remaining or self.is_stopped):
            # Or a background process could change the files while they are being read.
            outcome.include(lifecycle.stop(engine, containers.to_stop()))
        if job.dest and not outcome.engine_silent:
            route = Route(engine, self.keys, containers.main._replace(alive=bool(outcome.remaining)))
            fetched = fetch_artifacts(route, job.artifacts, job.dest, job_failed)
            outcome.include(fetched)
            outcome.value.add(fetched.value)
        for cache, result in to_save:
            if not outcome.has_errors:
                with outcome.catching():
                    saved = save(engine, self.keys, containers.main, cache)
                    outcome.include(saved)
                    result.saved = saved.value
                self.other_leftovers += [each for each in outcome.remaining if self.keys.id not in each.labels]

    def _keep(self, containers: SandboxContainers) -> bool:
        """False if the sandbox cannot be left stopped and accounted for, so that it has to go after all."""
        name, kept = self.job.sandbox.name, lifecycle.stop(self.engine, containers.to_stop())
        with kept.catching():
            if not kept.failed:
                listing = list_resources(self.engine.cleanup_phase(), self.keys.identity_labels(name))
                if not any(
                    each.id == containers.main.id and each.state != "removing" for each in listing.require_complete()
                ):
                    raise SandboxRemoved
                self.outcome.value.kept = listing.resources
                self.outcome.problems.append(f"Sandbox {name} is kept, stopped. sandbox_destroy removes it.")
        self.outcome.include_cleanup(kept)
        return not kept.failed
