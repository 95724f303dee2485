# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A whole job: create, copy in, run the steps, fetch, and always tear down. It only composes the other operations."""

from __future__ import annotations

import os
from typing import NamedTuple

from .._files.pack import Exclude
from .._files.staging import missing_directories
from .._files.unpack import Limits, Tally
from .._runner.engine import Engine
from .._values.blueprint import Blueprint
from .._values.errors import TIMEOUT_CODE, BadInput
from .._values.labels import Labels
from .._values.objects import Container
from .._values.report import Report
from .._values.text import quoted
from .._values.workspace import REPO, parts_below
from . import execute, fetch, power
from .copy import check_source, copy_into
from .create import Creation
from .diagnosis import quote_output
from .inventory import look
from .paths import locate
from .watchdog import watchdog

AFTERWARDS = 600  # What the fetch gets, and the teardown too.

_LINES_SHOWN = 15


class Step(NamedTuple):
    name: str
    command: execute.Command
    cut_network: bool


class Artifact(NamedTuple):
    path: str  # Absolute, in or under REPO.
    optional: bool


class Job(NamedTuple):
    plan: Blueprint
    src: str | None
    exclude: Exclude
    steps: list[Step]
    artifacts: list[Artifact]
    dest: str
    limits: Limits
    keep_on_failure: bool


def blank() -> Report:
    return Report(name=None, rc=None, timed_out=False, steps=[], kept=[], **fetch.blank().values)


def longest_life(timeout: float, api_timeout: float) -> float:
    """How long a job can need its sandbox: its own time, the fetch, the teardown, and the stops and looks between."""
    return timeout + 2 * AFTERWARDS + 10 * api_timeout


def run_job(engine: Engine, labels: Labels, job: Job, check_mode: bool) -> Report:
    report = blank()
    report.values["name"] = job.plan.name
    creation = Creation(engine, labels, job.plan, report, fresh=True)
    with report.catching():
        _check_host(job)
        if check_mode:
            creation.predict()
        else:
            with watchdog(creation.ledger.rescue, longest_life(engine.deadline.seconds, engine.api_timeout)):
                _Run(engine, labels, job, report).to_the_end(creation)
    report.diff = None
    return report


def _check_host(job: Job) -> None:
    if job.src:
        check_source(job.src)
        if not os.path.isdir(job.src):
            raise BadInput(f"src {quoted(job.src)} is not a directory.")
    if job.artifacts:
        missing_directories(os.path.abspath(job.dest))


class _Run:
    def __init__(self, engine: Engine, labels: Labels, job: Job, report: Report) -> None:
        self.engine = engine
        self.labels = labels
        self.job = job
        self.report = report

    def to_the_end(self, creation: Creation) -> None:
        report, container = self.report, None
        with report.catching():
            container = creation.converge()
            self._work(container)
        if report.troubled and self.engine.deadline.passed() and report.values["rc"] in (None, 0, TIMEOUT_CODE):
            report.values.update(rc=TIMEOUT_CODE, timed_out=True)
            report.problems.insert(0, f"The job timed out after {self.engine.deadline.seconds:g} s.")
        if container and self.job.artifacts and report.values["steps"] and not report.cancelled:
            self._fetch(container)
        if not (
            container
            and self.job.keep_on_failure
            and report.troubled
            and not report.cancelled
            and self._keep(container)
        ):
            creation.ledger.take_back(report, AFTERWARDS)
        with report.catching():  # One that came during the teardown.
            self.engine.heed_cancellation()

    def _work(self, container: Container) -> None:
        engine, job = self.engine, self.job
        if job.src:
            copied = Report()
            copy_into(engine, self.labels, container, f"{job.src}/", REPO, job.exclude, copied)
            self.report.warnings += copied.warnings
        for number, step in enumerate(job.steps, 1):
            outcome = execute.blank()
            with outcome.catching():
                now = engine.inspect(container.thing())
                if step.cut_network:
                    power.cut_network(engine, now)
                command = step.command._replace(timeout=min(step.command.timeout, engine.deadline.left()))
                execute.run_in(engine, self.labels, now, command, outcome)
            self._note_step(number, step, outcome)
            if outcome.failed:
                return

    def _note_step(self, number: int, step: Step, outcome: Report) -> None:
        values = self.report.values
        values["steps"].append({"name": step.name, **outcome.result()})
        values.update(rc=outcome.values["rc"], timed_out=outcome.values["timed_out"])
        if outcome.failed:
            secrets = [
                *self.job.plan.env.values(),
                *(text for each in self.job.steps for text in each.command.secrets()),
            ]
            heading = f"Step {number} of {len(self.job.steps)}, {quoted(step.name)}, failed."
            outcome.problems = [" ".join([heading, *outcome.problems]), *quote_output(outcome, _LINES_SHOWN, secrets)]
        self.report.absorb(outcome)

    def _fetch(self, container: Container) -> None:
        engine, job, report, tally = self.engine.next_phase(AFTERWARDS), self.job, self.report, Tally()
        red = report.troubled
        if not report.remaining and not report.values["steps"][-1]["stopped"]:
            # Or a background process could change the files while they are being read.
            report.absorb(power.stop(engine, container.thing()))
        for artifact in job.artifacts:
            if report.engine_silent or report.cancelled:
                break
            with report.catching():
                source = locate(engine, container, artifact.path)
                if source.exists:
                    place = parts_below(artifact.path, REPO)
                    fetch.fetch_from(engine, container, source, job.dest, place, job.limits, tally, report)
                    continue
                engine.inspect(container.thing())  # A container that is gone has no files either.
                hint = " Artifacts are paths, not patterns." if set("*?[") & set(artifact.path) else ""
                if hint or not artifact.optional:
                    notes = report.warnings if red or artifact.optional else report.problems
                    notes.append(f"The artifact {quoted(artifact.path)} is missing.{hint}")
        fetch.note_tally(tally, report)

    def _keep(self, container: Container) -> bool:
        """False if the sandbox cannot be left stopped and accounted for, so that it has to go after all."""
        kept = power.stop(self.engine, container.thing())
        with kept.catching():
            if not kept.failed:
                things = look(self.engine.cleanup_phase(), self.labels.marks(self.job.plan.name)).whole()
                self.report.values["kept"] = [thing.brief() for thing in things]
                self.report.problems.append(
                    f"Sandbox {self.job.plan.name} is kept, stopped. sandbox_destroy removes it."
                )
        self.report.supersede(kept)
        return not kept.failed
