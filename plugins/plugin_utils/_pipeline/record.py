# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What became of a job, and what that means for the jobs that need it and for the pipeline."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._base.text.display import quoted
from .._gitlab.pipeline import ALWAYS, MANUAL, ON_FAILURE, Job

PENDING, RUNNING = "pending", "running"
PASSED, FAILED, ALLOWED_FAILURE, SKIPPED, UNSUPPORTED = "passed", "failed", "allowed_failure", "skipped", "unsupported"
# These are the values of a pipeline's failure_kind, beside UNSUPPORTED.
JOB, NOTHING_TO_RUN, INPUT, INTERRUPTED, INFRASTRUCTURE = (
    "job",
    "nothing_to_run",
    "input",
    "interrupted",
    "infrastructure",
)


@dataclass
class JobRecord:
    status: str = PENDING
    msg: str = ""
    blocks_dependents: bool = False  # It then also keeps the pipeline from passing.
    is_waived: bool = False  # Whether the operator accepts that it has not run.
    failure_kind: str | None = None
    host: str | None = None
    started: float | None = None  # By the controller's clock.
    duration: float | None = None
    has_log: bool = False
    tests: dict[str, Any] | None = None
    egress: list[dict[str, Any]] = field(default_factory=list)
    dotenv: dict[str, str] = field(default_factory=dict)
    quoted_lines: list[list[int]] = field(default_factory=list)  # Which lines of `msg` are output.
    artifacts: list[str] | None = None  # The fields of its Tree.
    caches: dict[str, list[str]] = field(default_factory=dict)  # The same for each that it has saved, by key.
    images: str | None = None  # The archive of what it has pushed to the run's registry.
    pushed: dict[str, str] = field(default_factory=dict)  # The digest of each name there, without the registry's.

    @property
    def has_ended(self) -> bool:
        return self.status not in (PENDING, RUNNING)


def infrastructure_failure(msg: str) -> JobRecord:
    return JobRecord(FAILED, msg, blocks_dependents=True, failure_kind=INFRASTRUCTURE)


def unsupported_record(job: Job, reason: str) -> JobRecord:
    return JobRecord(UNSUPPORTED, reason, blocks_dependents=not job.allow_failure)


def skip_record(job: Job, is_named: bool, needs: Mapping[str, JobRecord]) -> JobRecord | None:
    """Return the record of a job that is not to run, after what became of those that it needs. Otherwise None."""
    failed = [name for name, each in needs.items() if each.blocks_dependents and each.status != MANUAL]
    manual = [name for name, each in needs.items() if each.status == MANUAL]
    waiting = [name for name in manual if needs[name].blocks_dependents]
    skipped = [name for name, each in needs.items() if each.status == SKIPPED and not each.is_waived]
    if not job.has_explicit_needs:  # A stage does not wait for a job that is optional, or was skipped.
        manual, skipped = [], []
    aside = f" This job is also unsupported: {job.unsupported_reason}" if job.unsupported_reason else ""
    if waiting or (manual and job.when not in (ALWAYS, ON_FAILURE)):
        return JobRecord(SKIPPED, f"It waits for the manual job {quoted((waiting + manual)[0])}.{aside}")
    if job.when == ON_FAILURE and not failed:
        return JobRecord(SKIPPED, f"It runs only after a failure.{aside}")
    if job.when not in (ALWAYS, ON_FAILURE) and (failed or skipped):
        return JobRecord(SKIPPED, f"{quoted((failed + skipped)[0])} did not pass.{aside}")
    if job.when == MANUAL and not is_named:
        return JobRecord(MANUAL, f"It runs only if sandbox_pipeline_jobs names it.{aside}", not job.allow_failure)
    return unsupported_record(job, job.unsupported_reason) if job.unsupported_reason else None


def verdict(records: Collection[JobRecord], named: Collection[JobRecord]) -> tuple[str, str | None]:
    """Return the status and the failure_kind of a pipeline whose jobs have all ended.

    It has not passed if nothing ran, or if a job that the operator has named did not.
    """
    obstacles = [*(each for each in records if each.blocks_dependents), *(each for each in named if not each.is_waived)]
    statuses = {each.status for each in obstacles}
    if FAILED in statuses:
        is_the_jobs = any(each.status == FAILED and each.failure_kind != INFRASTRUCTURE for each in obstacles)
        return FAILED, JOB if is_the_jobs else INFRASTRUCTURE
    for status, kind in ((UNSUPPORTED, UNSUPPORTED), (MANUAL, JOB), (SKIPPED, JOB)):
        if status in statuses:
            return status, kind
    if any(each.status in (PASSED, ALLOWED_FAILURE) for each in records):
        return PASSED, None
    return (UNSUPPORTED, UNSUPPORTED) if any(r.status == UNSUPPORTED for r in records) else (SKIPPED, NOTHING_TO_RUN)
