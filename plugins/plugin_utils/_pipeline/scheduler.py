# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs a plan's jobs: it takes them from the board, hands them to the workers, and judges what comes back."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from ...module_utils._ansible.worker.request import JobRequest
from ...module_utils._ansible.worker.tree import Tree
from ...module_utils._base.errors import SandboxError
from ...module_utils._base.files.log import JOB_LINE, LocalLog
from ...module_utils._base.text.display import quoted
from ...module_utils._base.text.secrets import Secrets
from ...module_utils._core.engine.deadline import Deadline
from ...module_utils._job.verdict import ARTIFACT, STEP, TIMEOUT
from .._gitlab.pipeline import Checkout, Job
from .._source.archive import ArchivedFiles, ArchivedProject
from .._source.lfs import first_lfs_pointer
from . import requests
from .board import Board
from .cloning import may_have_left_something
from .host import Attempt, Host
from .hosts import Hosts
from .plan import Plan
from .pushed_images import PushedImages
from .record import ALLOWED_FAILURE, FAILED, INFRASTRUCTURE, PASSED, RUNNING, JobRecord, unsupported_record
from .reports import read_dotenv, read_junit
from .results import Results
from .retry import RetryStore
from .run_caches import RunCaches
from .settings import Settings
from .terminal import Progress

_TIME_FOR_REPORTS = 60


class Scheduler:
    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        checkouts: Mapping[Checkout, Tree | None],
        hosts: Hosts,
        store: str,
        progress: Progress,
    ) -> None:
        profiles = {host.name: host.profile for host in hosts.live if host.profile}
        self.board = Board(plan.pipeline.jobs, profiles, plan.settled, plan.named)
        self.problems: list[str] = []  # Each keeps the pipeline from passing, whatever becomes of the jobs.
        self.warnings: list[str] = []
        self._is_interrupted = False
        self._settings = settings
        self.plan = plan
        self._jobs = {job.name: job for job in plan.pipeline.jobs}
        self._pushed_images = PushedImages(self._jobs, self.board, is_trusted=settings.is_trusted)
        self._checkouts = checkouts
        trees = set(filter(None, checkouts.values()))
        self._lfs_pointers = {each: first_lfs_pointer(os.path.join(store, each.name)) for each in trees}
        self._hosts = hosts
        self._store = store
        self._retry_store = RetryStore(store)
        self._progress = progress
        self._results = Results(settings.dest)
        self._caches = RunCaches(plan.pipeline.jobs, plan.settled, store)
        self._retries: Counter[str] = Counter()
        self._lost: set[str] = set()
        self._unverified: set[str] = set()
        self._has_takers = {name for job in plan.pipeline.jobs for name in job.artifacts_from}
        self._only_for_dest: dict[str, list[str]] = {}  # Each job's archives that are unneeded once it is unpacked.
        self._unneeded: set[str] = set()
        self._announced = 0
        # Files are read on threads, so that no job waits for another's reports, or for the copy that people open.
        self._reader, self._unpacker = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._reading: dict[str, Future[JobRecord]] = {}
        self._unpacking: dict[str, Future[list[str]]] = {}

    @property
    def is_done(self) -> bool:
        return self.board.is_done and not self._unpacking

    def wind_down(self) -> bool:
        """Start and print nothing more, and take what still comes. Return whether any job has yet to end."""
        self._is_interrupted, self._progress.is_shown = True, False  # Ansible may have stopped reading.
        self.react()
        return bool(self._reading or self._unpacking or any(host.attempts for host in self._hosts.all.values()))

    def records(self) -> dict[str, JobRecord]:
        """Return the records as people are to see them: a job runs until its artifacts are in dest."""
        shown = {name: replace(self.board.records[name], status=RUNNING) for name in self._unpacking}
        return {**self.board.records, **shown}

    def react(self) -> bool:
        """Act on all that has happened since the last call. Return whether any record has changed."""
        before = self._announced, len(self._unpacking)
        for name in [name for name, future in self._reading.items() if future.done()]:
            self.board.end(name, self._reading.pop(name).result())
        for host in self._hosts.all.values():
            if host.has_ended and host.profile and not self._is_interrupted:
                self._lose(host.name, str(host.failure))
        has_started = False
        self._announce_endings()  # This comes first, so that only `_note_unpacked` saves a job that has artifacts.
        for name in [name for name, future in self._unpacking.items() if future.done() and name not in self._reading]:
            self._note_unpacked(name, self._unpacking.pop(name))
        while not self._is_interrupted and (claimed := self.board.claim()):
            has_started = True
            self._start(claimed[0], self._hosts.all[claimed[1]])
        self._announce_endings()
        self._drop_unneeded_archives()
        return has_started or before != (self._announced, len(self._unpacking))

    def _announce_endings(self) -> None:
        for name in self.board.ended[self._announced :]:
            self._announced += 1
            self._progress.ended(name, self.board.records[name], self._announced)
            if name not in self._unpacking and name not in self.plan.settled:
                self._save_for_a_retry(name)

    def _save_for_a_retry(self, name: str) -> None:
        """Pushed images go with the run, so a job that has pushed one runs again, and so does all after it."""
        record = self.board.records[name]
        if record.status == PASSED and name not in self._unverified and not self._pushed_images.pushers_up_to(name):
            self._retry_store.add_passed(self._jobs[name], self.plan.waived, record)

    def _start(self, job: Job, host: Host) -> None:
        sources = [self.board.records[name] for name in job.artifacts_from]
        if job.takes_dotenv:
            dotenv = {name: value for each in sources for name, value in each.dotenv.items()}
            job = self.plan.pipeline.with_dotenv(job.name, dotenv)
        job = self._pushed_images.completed(job)
        if reason := job.unsupported_reason or self._lfs_objection(job):
            self.board.end(job.name, unsupported_record(job, reason))
            return
        cached, stored = self._caches.restore(job, may_store=self._settings.is_trusted)
        tags, retries = sorted(host.settings.tags), self._retries[job.name]
        variables = requests.launch_variables(job, host.name, tags, len(host.attempts), retries)
        request = requests.job_request(
            job,
            requests.job_options(job, host.settings, self._settings, variables, stored),
            self._checkouts[job.checkout] if job.checkout else None,
            [*cached, *(Tree(*each.artifacts) for each in sources if each.artifacts)],
            self._caches.wanted_by_others(job, self.board.records),
        )
        self.board.records[job.name].started, self.board.records[job.name].has_log = round(time.time(), 3), True
        self._append_to_log(job.name, b"")
        self._progress.tell(job.name, f"started on {host.name}")
        on_log, on_lines = partial(self._append_to_log, job.name), partial(self._progress.output, job.name)
        host.start(Attempt(request, on_log, on_lines, partial(self._judge, job, request)))

    def _lfs_objection(self, job: Job) -> str | None:
        tree = self._checkouts[job.checkout] if job.checkout and not job.checkout.skips_lfs else None
        if not (tree and (pointer := self._lfs_pointers[tree])):
            return None
        return (
            f"Its checkout has files in Git LFS, such as {quoted(pointer)}, that could not be fetched. That needs "
            "their host in the allow-list, no login over https, and a proxy's image that has git-lfs. "
            "If the job can do with their pointers, set the variable GIT_LFS_SKIP_SMUDGE to 1."
        )

    def _append_to_log(self, job: str, data: bytes | memoryview) -> None:
        path = self._results.log_path(job)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with LocalLog(path).open() as log:
            log.write(data)

    def _judge(self, job: Job, request: JobRequest, result: Mapping[str, Any]) -> None:
        """`result` is that of sandbox_run, or tells why there is none."""
        record = _record_of(job, self.board.records[job.name], result)
        host, is_the_hosts = str(record.host), record.failure_kind == INFRASTRUCTURE
        if has_leftovers := may_have_left_something(result):
            self._unverified.add(job.name)
            self.problems.append(f"The job {quoted(job.name)} is not known to have left nothing on {host}.")
        if is_the_hosts and not result.get("verified") and not self._is_interrupted:
            self._lose(host, "A job could not be verified there.")
        if not result.get("name"):  # The job has not written its verdict.
            self._append_to_log(job.name, f"{JOB_LINE} {record.msg}\n".encode(errors="replace"))
        has_not_begun = is_the_hosts and not (result.get("steps") or has_leftovers) and self.board.can_move(job.name)
        may_retry = self._retries[job.name] < job.retry.most and (
            record.failure_kind in job.retry.kinds or (record.failure_kind and result.get("rc") in job.retry.exit_codes)
        )
        if (has_not_begun or may_retry) and not self._is_interrupted:
            self._retries[job.name] += not has_not_begun
            self._progress.tell(job.name, f"failed on {host} ({record.failure_kind}), and is tried again")
            self._unneeded.update(result.get("archives", ()))
            self.board.retry(job.name, record, blames_host=is_the_hosts)
        else:
            if pushed := result.get("pushed"):
                record.images, record.pushed = request.images, pushed
            self._collect(job, record, request, result.get("archives", {}))

    def _collect(self, job: Job, record: JobRecord, request: JobRequest, archives: Mapping[str, str]) -> None:
        """End the job with what its last attempt has made."""
        artifacts, reports = requests.artifacts_name(request.id), requests.reports_name(request.id)
        if artifacts in archives and job.name in self._has_takers:
            record.artifacts = [artifacts, archives[artifacts]]
        self._only_for_dest[job.name] = [reports] if record.artifacts else [reports, artifacts]
        for number, cache in enumerate(job.caches):
            if (name := requests.cache_name(request.id, number)) in archives:
                record.caches[cache.key] = [name, archives[name]]
        self._unneeded.update(self._caches.add(record))
        if paths := [os.path.join(self._store, name) for name in (artifacts, reports) if name in archives]:
            self._unpacking[job.name] = self._unpacker.submit(self._results.unpack, job.name, paths, lambda: None)
        if reports in archives:
            secrets = Secrets(request.options["secrets"].values())
            self._reading[job.name] = self._reader.submit(_with_reports, job, record, paths[-1], secrets)
        else:
            self.board.end(job.name, record)

    def _note_unpacked(self, name: str, future: Future[list[str]]) -> None:
        record = self.board.records[name]
        self._unneeded.update(self._only_for_dest.pop(name))
        try:
            record.msg = "\n".join(filter(None, [record.msg, *(f"In dest: {each}" for each in future.result())]))
        except (SandboxError, OSError) as error:
            self.problems.append(f"The artifacts of {quoted(name)} are not in dest: {error}")
        else:
            self._save_for_a_retry(name)

    def _lose(self, host: str, why: str) -> None:
        if host not in self._lost:
            self._lost.add(host)
            self.warnings.append(f"The host {host} took no more jobs. {why}")
            self.board.lose(host)

    def _drop_unneeded_archives(self) -> None:
        """Free the disks of archives that no later job will get, once no running one needs them."""
        hosts = self._hosts.all.values()
        in_use = (name for host in hosts for each in host.attempts.values() for name in each.request.input_names)
        for name in self._unneeded.difference(in_use) if self._unneeded else ():
            self._unneeded.remove(name)
            for host in hosts:
                host.drop(name)
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self._store, name))


def _record_of(job: Job, running: JobRecord, result: Mapping[str, Any]) -> JobRecord:
    record = replace(running, status=PASSED, duration=result.get("duration"), egress=list(result.get("egress", [])))
    if not result["failed"] and result.get("verified"):
        return replace(record, msg="\n".join(result["warnings"]))
    record.quoted_lines = result.get("quoted_lines", [])
    kind, msg = result.get("failure_kind") or INFRASTRUCTURE, result["msg"]
    if kind == TIMEOUT and job.asked_timeout:
        msg += f"\nThe file asks for {job.asked_timeout:g} s. To allow that, raise timeout in sandbox_pipeline_options."
    has_allowed_code = kind == STEP and result.get("rc") in job.allowed_exit_codes
    # A leftover, or not knowing, is never allowed.
    is_clean = result.get("verified") and not result.get("remaining") and not result.get("cancelled")
    has_run = kind != INFRASTRUCTURE or result.get("steps")
    is_allowed = bool(is_clean and has_run and (job.allow_failure or has_allowed_code))
    status = ALLOWED_FAILURE if is_allowed else FAILED
    return replace(record, status=status, msg=msg, failure_kind=kind, blocks_dependents=not is_allowed)


def _with_reports(job: Job, record: JobRecord, path: str, secrets: Secrets) -> JobRecord:
    deadline, junit = Deadline(_TIME_FOR_REPORTS), job.artifacts.junit

    def check() -> None:
        if deadline.passed():
            raise SandboxError(f"The job's reports took more than {_TIME_FOR_REPORTS} s to read.")

    try:
        files = ArchivedProject(ArchivedFiles(path))
        try:
            record.tests = asdict(read_junit(files, junit, secrets, check)) if junit else None
        finally:  # Later jobs may run even if this one fails, and then they need its variables.
            record.dotenv = read_dotenv(files, job.artifacts.dotenv)
    except SandboxError as error:
        if record.status == PASSED:
            record.status, record.blocks_dependents = (ALLOWED_FAILURE, False) if job.allow_failure else (FAILED, True)
            record.msg, record.failure_kind = str(error), ARTIFACT
        else:
            record.msg += f"\n{error}"
    return record
