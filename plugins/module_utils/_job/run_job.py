# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of sandbox_run: the order of a job's phases, and when each of them runs."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

from .._base import errors
from .._core.engine.engine import Engine
from .._core.ledger import Ledger
from .._core.report.outcome import Outcome
from .._sandbox.instance import Instance
from . import phases
from .job import CLOSING_SECONDS, Job, JobState
from .verdict import (
    ARTIFACT,
    INFRASTRUCTURE,
    INPUT,
    SERVICE,
    SETUP,
    SOURCE,
    STEP,
    JobResult,
    end_log,
    kind_of_first_failure,
    verdict,
)


class Phase(NamedTuple):
    run: Callable[[Engine, Ledger, JobState, Outcome[None]], JobState]
    when: Callable[[JobState, Outcome[None]], bool]
    fails_as: str = INFRASTRUCTURE  # The failure_kind, unless the error itself tells another.


def _passing(state: JobState, outcome: Outcome[None]) -> bool:
    return not outcome.has_errors


def _failed(state: JobState, outcome: Outcome[None]) -> bool:
    return outcome.has_errors and not outcome.cancelled


def _failed_before_any_step(state: JobState, outcome: Outcome[None]) -> bool:
    return _failed(state, outcome) and state.containers is not None and not state.steps


def _failed_with_a_sandbox(state: JobState, outcome: Outcome[None]) -> bool:
    return outcome.has_errors and state.containers is not None and not (outcome.is_cut_short or outcome.engine_silent)


def _steps_have_run(state: JobState, outcome: Outcome[None]) -> bool:
    return state.steps is not None and not (outcome.is_cut_short or outcome.engine_silent)


def _sandbox_has_stopped(state: JobState, outcome: Outcome[None]) -> bool:
    """Whether the steps have run, and neither the engine nor the disk's watch leaves their files in doubt."""
    return _steps_have_run(state, outcome) and not (
        outcome.remaining or outcome.failures or outcome.has_error(errors.OutOfDisk)
    )


def _sandbox_is_worth_keeping(state: JobState, outcome: Outcome[None]) -> bool:
    is_usable = state.containers is not None and not (outcome.is_cut_short or outcome.has_error(errors.SidecarFailed))
    has_source = bool(state.checkout or not state.job.clone)
    return (
        state.job.keep_on_failure
        and outcome.has_errors
        and is_usable
        and has_source
        and not outcome.has_error(errors.EngineDiskLow)
    )


# These share the job's timeout. The sidecars start while the caches and the source go in.
WORK = (
    Phase(phases.check_paths, when=_passing, fails_as=INPUT),
    Phase(phases.begin_log, when=_passing),
    Phase(phases.begin_run, when=_passing, fails_as=INPUT),
    Phase(phases.pull_images, when=_passing, fails_as=INPUT),
    Phase(phases.run_setup, when=_passing, fails_as=SETUP),
    Phase(phases.create_sandbox, when=_passing, fails_as=INPUT),
    Phase(phases.hand_over_checkout, when=_passing),
    Phase(phases.watch_disk, when=_passing),
    Phase(phases.restore_caches, when=_passing),
    Phase(phases.choose_source_time, when=_passing),
    Phase(phases.clone_repository, when=_passing, fails_as=SOURCE),
    Phase(phases.copy_sources, when=_passing, fails_as=SOURCE),
    Phase(phases.fill_registry, when=_passing),
    Phase(phases.enforce_disk_limit, when=_passing),
    Phase(phases.wait_for_sidecars, when=_passing, fails_as=SERVICE),
    Phase(phases.run_job_steps, when=_passing, fails_as=STEP),
    Phase(phases.note_timeout, when=_failed),
    Phase(phases.end_disk_watch, when=lambda state, _: state.disk_watch is not None),
    Phase(phases.report_dead_sidecars, when=_failed_before_any_step),
)
# These share CLOSING_SECONDS, after the job's timeout. The ledger then removes the sandbox, unless it is kept.
CLOSING = (
    Phase(phases.stop_sandbox, when=_steps_have_run),
    Phase(phases.fetch_job_artifacts, when=_steps_have_run, fails_as=ARTIFACT),
    Phase(phases.remove_earlier_run, when=lambda state, _: state.has_begun, fails_as=ARTIFACT),
    Phase(phases.save_caches, when=_sandbox_has_stopped),
    Phase(phases.read_service_output, when=_failed_with_a_sandbox),
    Phase(phases.keep_sandbox, when=_sandbox_is_worth_keeping),
)
CHECK_MODE = (
    Phase(phases.check_paths, when=_passing, fails_as=INPUT),
    Phase(phases.check_sandbox, when=_passing, fails_as=INPUT),
)


def run_job(engine: Engine, ledger: Ledger, job: Job, check_mode: bool) -> Outcome[JobResult]:
    began = time.monotonic()
    state, outcome = JobState(job, Instance(ledger.keys, job.sandbox.name)), Outcome(None)
    for listed in [CHECK_MODE] if check_mode else [WORK, CLOSING]:
        clock = engine.next_phase(CLOSING_SECONDS) if listed is CLOSING else engine
        for phase in listed:
            if phase.when(state, outcome):
                with outcome.catching():
                    state = phase.run(clock, ledger, state, outcome)
            if outcome.has_errors and not state.failure_kind:
                state = state._replace(failure_kind=kind_of_first_failure(phase.fails_as, outcome, state.steps))
    ledger.close(outcome, CLOSING_SECONDS)
    with outcome.catching():
        engine.raise_if_cancelled()  # A cancellation may have come during the teardown.
    ended = verdict(state, outcome, engine.deadline.seconds, time.monotonic() - began)
    end_log(job.log, ended, engine.endpoint.other_host)
    return ended
