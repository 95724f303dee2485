# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The board of a pipeline's jobs: which can start, and on which host. It does no input or output."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from .._gitlab.pipeline import Job
from .record import RUNNING, JobRecord, infrastructure_failure, skip_record, unsupported_record
from .tags import HostProfile, fit_hosts, tag_objection


class Board:
    """`settled` has the records of the jobs that are not to run, and `named` those that the operator has asked for."""

    def __init__(
        self,
        jobs: Sequence[Job],
        hosts: Mapping[str, HostProfile],
        settled: Mapping[str, JobRecord],
        named: Collection[str] = (),
    ) -> None:
        self.records = {job.name: JobRecord() for job in jobs}
        self.ended: list[str] = []  # In the order of their ends.
        self._jobs = {job.name: job for job in jobs}
        self._hosts = hosts
        self._named = named
        self._running: dict[str, set[str]] = {host: set() for host in hosts}
        self._lost: set[str] = set()
        self._ready: dict[str, Job] = {}
        self._failed_on: dict[str, set[str]] = {}
        self._last_attempt: dict[str, JobRecord] = {}
        self._unmet = {job.name: len(job.needs) for job in jobs}
        self._dependents: dict[str, list[Job]] = {job.name: [] for job in jobs}
        for job in jobs:
            for name in job.needs:
                self._dependents[name].append(job)
        self._settled = settled
        self._conclude([(job.name, record) for job in jobs if not job.needs and (record := self._offer(job))])

    @property
    def is_done(self) -> bool:
        return len(self.ended) == len(self.records)

    def claim(self) -> tuple[Job, str] | None:
        """Return a job that can start now, with its host. It then counts as running."""
        free = [host for host, names in self._running.items() if len(names) < self._hosts[host].slots]
        taken_groups = {self._jobs[name].resource_group for names in self._running.values() for name in names}
        for job in self._ready.values() if free else ():
            hosts = [host for host in self._hosts_for(job) if host in free]
            if hosts and not (job.resource_group and job.resource_group in taken_groups):
                host = min(hosts, key=lambda each: len(self._running[each]) / self._hosts[each].slots)
                del self._ready[job.name]
                self._running[host].add(job.name)
                self.records[job.name] = JobRecord(RUNNING, host=host)
                return job, host
        return None

    def end(self, name: str, record: JobRecord) -> None:
        self._release(name)
        self._conclude([(name, record)])

    def retry(self, name: str, attempt: JobRecord, *, blames_host: bool) -> None:
        """Offer a running job again. If no host is left for it, it ends with the record of this attempt."""
        if blames_host:
            self._failed_on.setdefault(name, set()).add(str(self.records[name].host))
        self._release(name)
        self._last_attempt[name] = attempt
        self.records[name] = JobRecord()
        self._ready = {name: self._jobs[name], **self._ready}
        self._end_stranded()

    def can_move(self, name: str) -> bool:
        """Whether a running job has another host, on which it has not failed."""
        tried = {self.records[name].host, *self._failed_on.get(name, ())}
        return any(host not in tried for host in self._fit_hosts(self._jobs[name]))

    def lose(self, host: str) -> None:
        """Give the host no more jobs. The caller still has to end or retry those that it is running."""
        self._lost.add(host)
        self._end_stranded()

    def _release(self, name: str) -> None:
        self._running[str(self.records[name].host)].remove(name)

    def _fit_hosts(self, job: Job) -> list[str]:
        return fit_hosts(job, {name: host for name, host in self._hosts.items() if name not in self._lost})

    def _hosts_for(self, job: Job) -> list[str]:
        fit = self._fit_hosts(job)
        return [host for host in fit if host not in self._failed_on.get(job.name, ())] or fit

    def _offer(self, job: Job) -> JobRecord | None:
        """Make a job whose needs have ended ready, or return the record with which it ends at once."""
        needs = {name: self.records[name] for name in job.needs}
        record = self._settled.get(job.name) or skip_record(job, job.name in self._named, needs)
        if not (record or self._fit_hosts(job)):
            reason = tag_objection(job, self._hosts.values())
            record = unsupported_record(job, reason) if reason else self._stranded_record(job)
        if not record:
            self._ready[job.name] = job
        return record

    def _stranded_record(self, job: Job) -> JobRecord:
        if attempt := self._last_attempt.get(job.name):
            return replace(attempt, msg=f"{attempt.msg}\nNo host was left for another attempt.")
        return infrastructure_failure("No host was left to run it.")

    def _end_stranded(self) -> None:
        stranded = [self._ready.pop(name) for name, job in list(self._ready.items()) if not self._fit_hosts(job)]
        self._conclude([(job.name, self._stranded_record(job)) for job in stranded])

    def _conclude(self, endings: list[tuple[str, JobRecord]]) -> None:
        for name, record in endings:  # The list grows with the jobs that end in turn.
            self.records[name] = record
            self.ended.append(name)
            for job in self._dependents[name]:
                self._unmet[job.name] -= 1
                if not self._unmet[job.name] and (skipped := self._offer(job)):
                    endings.append((job.name, skipped))
