# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""One run of a pipeline, from the claim on dest to the verdict."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ...module_utils._base.errors import BadInput, Cancelled, SandboxError
from ...module_utils._base.text.display import one_line, quoted
from ...module_utils._core.engine.deadline import Cancellation, Deadline
from ...module_utils._core.watchdog import undone_on_death
from .._gitlab.limits import BrokenFile
from .allow_list import reached_hosts
from .claim import claim, release
from .cloning import SourceFailed
from .files import STORE
from .hosts import Hosts
from .library import HostLibrary
from .plan import Plan, make_plan, revision_of
from .record import FAILED, INFRASTRUCTURE, INPUT, PASSED, RUNNING, SKIPPED, JobRecord, verdict
from .results import Results
from .retry import EarlierRun, RetryStore
from .scheduler import Scheduler
from .settings import Settings
from .sources import DirectorySource, RepositorySource, Source, git_option
from .summary import Summary, interrupted, job_row, new_summary, read_summary, withdrawn
from .terminal import Progress, listing

_REPORTS_EVERY = 2.0


class NoHost(SandboxError):
    """No host can take a job."""


class PipelineRun:
    """`sockets` lead to the hosts' workers, and `scratch` is a private directory that Ansible removes."""

    def __init__(
        self, settings: Settings, sockets: Mapping[str, str], scratch: str, cancellation: Cancellation
    ) -> None:
        self.summary: Summary = new_summary(settings.source)
        self.records: Mapping[str, JobRecord] = {}
        self.has_jobs = False  # Until then, the summary lists those of the run before.
        self.has_network = False
        self._settings = settings
        self._sockets = sockets
        self._scratch = scratch
        self._cancellation = cancellation
        self._results = Results(settings.dest)
        self._store = RetryStore(os.path.join(settings.dest, STORE))
        self._began = time.monotonic()
        self._scheduler: Scheduler | None = None
        self._hosts_of_includes: set[str] = set()

    def check(self) -> list[str]:
        """Return the listing of check mode, which changes nothing in dest."""
        store = tempfile.mkdtemp(dir=self._scratch)
        with self._workers(store) as hosts:
            plan, _ = self._plan(hosts, store, None, needs_a_host=bool(self._settings.url))
        return listing(plan.pipeline.jobs, plan.settled, plan.pipeline.left_out)

    def run(self, *, is_shown: bool) -> None:
        """Run the pipeline, and leave its verdict in `summary` and in dest. Raise if it is refused before it starts."""
        with self._claimed(), undone_on_death(self._note_death, ()):
            try:
                earlier = self._earlier_run()
                if earlier and earlier.is_complete and (summary := read_summary(self._settings.dest)):
                    self.summary, self.has_jobs = summary, True
                    summary["warnings"].append(_retry_warning(earlier, len(summary["jobs"])))
                    return
                self._begin_summary()
                with self._workers(self._store.directory) as hosts:
                    scheduler = self._run_jobs(hosts, earlier, is_shown)
                hosts.check()
                self._conclude(scheduler, hosts)
            except Cancelled:
                self.summary = interrupted(self._current_summary())
            except (SandboxError, OSError) as error:
                self._fail(error)
            self._results.write_summary(self.summary)

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        dest = self._settings.dest
        made = [self._store.directory] if os.path.lexists(dest) else [self._store.directory, dest]
        claim(dest, self._scratch)
        try:
            self._results.refuse_foreign()
            os.makedirs(self._store.directory, 0o700, exist_ok=True)
            try:
                yield
            finally:
                self._store.tidy()
        finally:
            release(dest)
            for directory in made:
                with suppress(OSError):  # It is not empty.
                    os.rmdir(directory)

    def _earlier_run(self) -> EarlierRun | None:
        if self._settings.is_retry:
            return self._store.load(self._settings)
        self._store.forget()
        self._store.tidy()
        return None

    def _begin_summary(self) -> None:
        if earlier := read_summary(self._settings.dest):
            self.summary["jobs"] = withdrawn(earlier, keeps_passes=self._settings.is_retry)["jobs"]
            self._results.write_summary(self.summary)

    @contextmanager
    def _workers(self, store: str) -> Iterator[Hosts]:
        """Connect to the workers, and in the end wait until each has cleaned up."""
        hosts = Hosts(self._sockets, store, self._cancellation)
        try:
            for host in hosts.all.values():
                host.begin({**host.settings.merged, "git": git_option(self._settings, host.settings)})
            yield hosts
        finally:
            if self._scheduler and self._cancellation.reason:  # Ansible may exit before the jobs have been removed.
                self._results.write_summary(interrupted(self._current_summary()))
            hosts.end(self._scheduler.wind_down if self._scheduler else lambda: False)

    def _plan(self, hosts: Hosts, store: str, earlier: EarlierRun | None, *, needs_a_host: bool) -> tuple[Plan, Source]:
        settings, revision = self._settings, revision_of(self._settings)
        source: Source | None = None
        if settings.src:  # The directory is read while the workers start.
            kept = (earlier.facts, earlier.trees) if earlier else None
            source = hosts.aside(lambda: DirectorySource(settings, revision, hosts, store, self._scratch, kept))
        down = hosts.await_ready(accepts_host_root=settings.accepts_host_root)
        if needs_a_host and not hosts.live:
            raise NoHost("\n".join(down))
        self.summary["warnings"] += down
        source = source or RepositorySource(settings, revision, hosts, store, earlier.facts if earlier else None)
        self.summary.update(commit=source.facts.commit_id, dirty=source.facts.is_dirty)
        host_settings = [host.settings for host in hosts.all.values()]
        profiles = [host.profile for host in hosts.live if host.profile]
        library = HostLibrary(settings, source.facts.remote and source.facts.remote.partition("/")[0], hosts, store)
        run_id = earlier.id if earlier else str(int(time.time()))
        plan = make_plan(settings, source, library, host_settings, profiles, run_id)
        self._hosts_of_includes = library.reached
        event, request = plan.event, plan.event.merge_request
        self.summary["warnings"] += [*plan.warnings, *library.warnings()]
        self.summary.update(
            ref=request.source_branch if request else event.ref,
            target=request and request.target_branch,
            title=event.commit and one_line(event.commit.message.partition("\n")[0]),
            includes=list(library.used.values()),
            left_out=[each._asdict() for each in plan.pipeline.left_out],
        )
        return plan, source

    def _run_jobs(self, hosts: Hosts, earlier: EarlierRun | None, is_shown: bool) -> Scheduler:
        plan, source = self._plan(hosts, self._store.directory, earlier, needs_a_host=True)
        jobs = plan.pipeline.jobs
        kept = earlier.kept_records(jobs, plan.waived - earlier.passed.keys()) if earlier else {}
        plan = plan._replace(settled={**plan.settled, **kept}, waived=plan.waived - kept.keys())
        self._results.refuse_foreign(job.name for job in jobs)
        to_run = [job for job in jobs if not (job.unsupported_reason or job.name in plan.settled)]
        checkouts = source.checkouts({job.checkout for job in to_run if job.checkout}, plan.event)
        self._results.remove_earlier(kept, hosts.check)
        facts = source.facts._replace(changes_since=plan.event.changes_since)
        self._store.begin(self._settings, plan.event.pipeline_id, facts, source.trees)
        for job in (each for each in jobs if each.name in kept):
            self._store.add_passed(job, plan.waived, kept[job.name])
        progress = Progress([job.name for job in jobs], is_shown=is_shown)
        self._scheduler = scheduler = Scheduler(self._settings, plan, checkouts, hosts, self._store.directory, progress)
        self.summary["partial"], self.has_jobs = bool(plan.waived), True
        self.summary["warnings"] += [_retry_warning(earlier, len(kept))] if earlier else []
        options = [host.settings.merged for host in hosts.live]
        self.has_network = any(each.get("allow") or each.get("network") == "bridge" for each in options)
        self._follow(scheduler, hosts)
        progress.close()
        return scheduler

    def _follow(self, scheduler: Scheduler, hosts: Hosts) -> None:
        """Run the jobs, and keep the summary true. A large pipeline gathers its news, so that this costs little."""
        self._results.write_summary(self._current_summary())  # It has to name each job before that has a folder.
        has_news, next_summary, next_reports = False, Deadline(0), Deadline(_REPORTS_EVERY)

        def is_done() -> bool:
            nonlocal has_news, next_summary, next_reports
            has_news |= scheduler.react()
            if has_news and next_summary.passed():
                began, with_reports = time.monotonic(), next_reports.passed()
                self._results.write_summary(self._current_summary(), with_reports=with_reports)
                has_news, next_summary = False, Deadline(min(20 * (time.monotonic() - began), 1))
                next_reports = Deadline(_REPORTS_EVERY) if with_reports else next_reports
            return scheduler.is_done

        hosts.wait(is_done)

    def _current_summary(self) -> Summary:
        self.summary["duration"] = round(time.monotonic() - self._began, 3)
        if self._scheduler:
            records = self.records = self._scheduler.records()
            self.summary["jobs"] = [job_row(job, records[job.name]) for job in self._scheduler.plan.pipeline.jobs]
        return self.summary

    def _conclude(self, scheduler: Scheduler, hosts: Hosts) -> None:
        records, summary = scheduler.board.records, self._current_summary()
        status, kind = verdict(records.values(), [records[name] for name in scheduler.plan.named])
        leftovers = [f"On {host.name}: {host.leftover}" for host in hosts.all.values() if host.leftover]
        if (problems := [*scheduler.problems, *leftovers]) and status != FAILED:
            status, kind = FAILED, INFRASTRUCTURE
        summary.update(status=status, failure_kind=kind, msg="\n".join(problems))
        summary["warnings"] += scheduler.warnings
        summary["warnings"] += [
            f"The host {host.name} was not seen to remove this run's files from its staging_dir."
            for host in hosts.all.values()
            if host.has_files and not host.has_cleaned_up
        ]
        given = (entry for host in hosts.all.values() for entry in host.settings.learnt_allow)
        self._results.write_allow_list(reached_hosts(summary, given) | self._hosts_of_includes)
        has_more_to_run = summary["partial"] or any(each.status not in (PASSED, SKIPPED) for each in records.values())
        if status == PASSED and not has_more_to_run:
            self._store.mark_complete(self._settings)

    def _fail(self, error: SandboxError | OSError) -> None:
        """Note why the run has ended early. A mistake is raised if dest is new, or has the failed run to be retried."""
        is_the_hosts = isinstance(error, (NoHost, OSError)) or (isinstance(error, SourceFailed) and error.is_the_hosts)
        earlier = read_summary(self._settings.dest)
        is_refused_retry = self._settings.is_retry and isinstance(error, BadInput) and not self.summary["jobs"]
        if is_refused_retry and earlier and earlier["status"] not in (PASSED, RUNNING):
            raise error
        if not (earlier or is_the_hosts or isinstance(error, (BrokenFile, SourceFailed))):
            raise error
        if earlier and not self.summary["jobs"]:
            self.summary["jobs"] = withdrawn(earlier, keeps_passes=True)["jobs"]
        msg = (
            f"{quoted(error.filename)} cannot be used: {error.strerror}." if isinstance(error, OSError) else str(error)
        )
        self.summary = interrupted(self._current_summary())
        self.summary.update(failure_kind=INFRASTRUCTURE if is_the_hosts else INPUT, msg=msg)

    def _note_death(self) -> None:
        """The watchdog calls this if the run's process is killed, or ends with an exception."""
        summary = read_summary(self._settings.dest)
        if summary and summary["status"] == RUNNING:
            self._results.write_summary(interrupted(summary))
        self._store.tidy()
        release(self._settings.dest)


def _retry_warning(earlier: EarlierRun, kept: int) -> str:
    source = f"commit {earlier.facts.commit_id[:12]}" if earlier.facts.commit_id else "the directory"
    return f"This retry is of {source} as it was in the first run, and has seen no later change. Results kept: {kept}."
