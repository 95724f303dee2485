# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Turns what a job's phases have learnt into the job's result, and sorts a failure into one of a few kinds."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from .._base import errors
from .._base.files.options import FetchResult
from .._core.report.message import failure_message, quoted_lines
from .._core.report.outcome import Outcome
from .._core.resources.objects import Resource
from .._sandbox.container.meter import Usage, total_usage
from .._sandbox.images.derived_images import Prepared
from .._sandbox.step.command import ExecResult
from .cache.cache_spec import Restored
from .job import JobState
from .job_log import JobLog
from .steps import StepResult, StepsResult

if TYPE_CHECKING:
    from .._sandbox.network.egress import Egress
    from .._sandbox.services.monitor import ServiceOutput

STEP, TIMEOUT, LIMIT, SERVICE, SOURCE, SETUP = "step", "timeout", "limit", "service", "source", "setup"
ARTIFACT, CANCELLED, INPUT, INFRASTRUCTURE = "artifact", "cancelled", "input", "infrastructure"
_NO_SUCH_IMAGE = re.compile(
    r"not found|manifest unknown|(?<!permission )denied|unauthorized|no basic auth|invalid reference"
)


@dataclass
class CacheResult:
    key: str
    restored_from: str | None = None
    saved: bool = False


@dataclass
class JobResult(FetchResult):
    name: str | None = None
    commit: str | None = None
    rc: int | None = None
    timed_out: bool = False
    failure_kind: str | None = INPUT  # The result stays like this if the options are refused.
    duration: float = 0.0
    steps: list[StepResult] = field(default_factory=list)
    kept: list[Resource] = field(default_factory=list)
    cache: list[CacheResult] = field(default_factory=list)
    egress: list[Egress] = field(default_factory=list)
    services: list[ServiceOutput] = field(default_factory=list)
    dead_services: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    disk_enforcement: str | None = None
    user_namespace: bool | None = None
    setup: Prepared | None = None


def verdict(state: JobState, ran: Outcome[None], timeout: float, duration: float) -> Outcome[JobResult]:
    """`ran` has been through every phase and the ledger's closing check."""
    result = JobResult(name=state.job.sandbox.name, kept=list(state.kept), user_namespace=state.user_namespace)
    if state.prepared:
        result.setup, result.rc = state.prepared, state.prepared.rc
    result.commit = state.checkout.commit if state.checkout else None
    result.services, result.duration = list(state.services), round(duration, 3)
    outcome = Outcome(result)
    kind = state.failure_kind or INFRASTRUCTURE
    outcome.conclude(ran)
    result.add(state.fetched or FetchResult())
    for cache, restored in zip(state.job.caches, chain(state.restored, repeat(Restored()))):
        result.cache.append(CacheResult(cache.key, restored.key, cache.save and cache.key in state.saved_keys))
    if steps := state.steps:
        failure = steps.first_failure or ExecResult(rc=0)
        result.steps, result.rc, result.timed_out = steps.steps, failure.rc, failure.timed_out
        result.egress, result.dead_services = steps.egress, steps.dead_services
        result.usage = total_usage([each.outcome.value.usage for each in steps.steps])
    if state.disk_watch:
        result.disk_enforcement = state.disk.enforcement
        result.usage.disk = max(result.usage.disk or 0, state.disk.take_usage() or 0) or None

    if state.is_out_of_time and result.rc in (None, 0, errors.TIMEOUT_CODE):
        result.rc, result.timed_out, kind = errors.TIMEOUT_CODE, True, TIMEOUT
        outcome.problems.insert(0, f"The job timed out after {timeout:g} s.")
    if outcome.cancelled:  # The code of a step that had failed before the cancellation says more.
        result.rc, kind = result.rc or errors.CANCELLED_CODE, CANCELLED
    if result.egress and (outcome.problems or outcome.failures):
        from .._sandbox.network.egress import egress_notes

        outcome.problems += egress_notes(result.egress)
    if result.kept:
        outcome.problems.append(
            f"Sandbox {result.name} is kept, stopped. sandbox_destroy removes it. "
            f"For a shell in it, run this on its host: {state.shell_command}"
        )
    result.failure_kind = kind if outcome.failed else None
    return outcome


def end_log(log: JobLog, outcome: Outcome[JobResult], other_host: str | None) -> None:
    """Write the warnings, the verdict and the message. A log that lacks them fails the job."""
    result = outcome.value
    ending = {None: "passed", CANCELLED: "was cancelled"}.get(result.failure_kind, f"failed ({result.failure_kind})")
    commit = f", at commit {result.commit}" if result.commit else ""
    with outcome.catching():
        for warning in outcome.warnings:
            log.tell(f"Warning: {warning}")
        message = failure_message(outcome, other_host) if outcome.failed else ""
        log.end(f"Job {result.name} {ending} after {result.duration:.1f} s{commit}.", message, quoted_lines(outcome))
    if outcome.failed:
        result.failure_kind = result.failure_kind or INFRASTRUCTURE


def kind_of_first_failure(usual: str, outcome: Outcome[Any], steps: StepsResult | None) -> str:
    """`outcome` has just failed, in a phase whose own failures are of the kind `usual`."""
    if outcome.has_error(
        errors.LinkFailed,
        errors.UnfitHost,
        errors.EngineDiskFull,
        errors.SandboxRemoved,
        errors.WatchdogFired,
        errors.RemovalFailed,
    ):
        return INFRASTRUCTURE
    if outcome.has_error(errors.OutOfDisk, errors.OutOfMemory):
        return LIMIT
    if usual == STEP and steps and not outcome.has_error(errors.BadInput):
        return _kind_in_steps(steps)
    if outcome.failures:
        first = outcome.failures[0]
        return INPUT if first.op == "pull-image" and _NO_SUCH_IMAGE.search(first.message) else INFRASTRUCTURE
    return INPUT if outcome.has_error(errors.BadInput) else usual


def _kind_in_steps(steps: StepsResult) -> str:
    failure = steps.first_failure
    if steps.has_lost_an_inner_process or (failure and (failure.out_of_memory or failure.hit_a_limit)):
        return LIMIT
    if steps.has_lost_the_proxy:
        return INFRASTRUCTURE
    if steps.has_lost_a_service:
        return SERVICE
    if failure and failure.rc:
        return TIMEOUT if failure.timed_out else STEP
    return INFRASTRUCTURE
