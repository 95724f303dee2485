# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a pipeline prints: its jobs' own lines, a count of what is done, and at the end one table with the causes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils._base.text.display import one_line, printable, quoted, quotes_and_cause
from ...module_utils._core.link import live_feed
from .._gitlab.pipeline import ALWAYS, ON_SUCCESS, Job, LeftOut
from .._link.live_display import LiveDisplay
from .._tables import duration, table
from .record import ALLOWED_FAILURE, FAILED, NOTHING_TO_RUN, PASSED, SKIPPED, UNSUPPORTED, JobRecord
from .summary import Summary

_LONGEST_NAME = 255  # GitLab's limit. A name has to be whole, to be given in sandbox_pipeline_jobs.
_LINES_QUOTED, _TESTS_NAMED, _NEEDS_NAMED, _LEFT_OUT_NAMED = 10, 10, 5, 50
_ACCEPT_UNSUPPORTED = "To accept that an unsupported job is not run, list it in sandbox_pipeline_skip."
_LARGEST_BACKLOG = 1000  # Behind a terminal that is stuck, output is dropped. The logs have all of it.
_COLOURS = {PASSED: live_feed.PASSED, ALLOWED_FAILURE: live_feed.TOLERATED, FAILED: live_feed.FAILED}


class Progress:
    """Prints while the jobs run, unless `is_shown` is false."""

    def __init__(self, jobs: Sequence[str], *, is_shown: bool) -> None:
        self.is_shown = is_shown
        self._total = len(jobs)
        self._display = LiveDisplay("", jobs)

    def output(self, job: str, lines: Sequence[live_feed.LiveLine]) -> None:
        """Show what the job's commands have written, without the headings of its steps."""
        own = [(kind, "", text) for kind, _, text in lines if kind in (live_feed.OUTPUT, live_feed.SKIPPED)]
        if self.is_shown and self._display.backlog < _LARGEST_BACKLOG:
            self._display.show(own, job)

    def tell(self, job: str, words: str, kind: str = live_feed.BEGUN) -> None:
        if self.is_shown:
            self._display.show([(kind, "", words)], job)

    def ended(self, job: str, record: JobRecord, count: int) -> None:
        took = f" after {duration(record.duration)}" if record.duration else ""
        words = f"{record.status.replace('_', ' ')}{took} ({count} of {self._total} done)"
        self.tell(job, words, _COLOURS.get(record.status, live_feed.BEGUN))

    def close(self) -> None:
        if self.is_shown:
            self._display.close()


def listing(jobs: Sequence[Job], settled: Mapping[str, JobRecord], left_out: Sequence[LeftOut]) -> list[str]:
    """Return what check mode prints."""
    rows = [
        (job.name, job.stage, _when(job, settled.get(job.name)), job.options.get("image"), _needs(job)) for job in jobs
    ]
    reasons = [(job.name, settled[job.name].msg if job.name in settled else job.unsupported_reason) for job in jobs]
    cannot_pass = any(_when(job, settled.get(job.name)) == UNSUPPORTED and _must_pass(job) for job in jobs)
    return [
        *(table(("JOB", "STAGE", "WHEN", "IMAGE", "NEEDS"), rows, _LONGEST_NAME) or ["The rules leave no job to run."]),
        *(printable(f"{name}: {reason}") for name, reason in reasons if reason),
        *(printable(f"{job.name}: {job.note}") for job in jobs if job.note),
        *(printable(f"Left out: {name}: {reason}") for name, reason in left_out),
        *([f"As it is, the pipeline cannot pass. {_ACCEPT_UNSUPPORTED}"] if cannot_pass else []),
    ]


def _when(job: Job, settled: JobRecord | None) -> str:
    return settled.status if settled else UNSUPPORTED if job.unsupported_reason else job.when


def _must_pass(job: Job) -> bool:
    return not job.allow_failure and job.when in (ON_SUCCESS, ALWAYS)


def _needs(job: Job) -> str | None:
    if job.needs and not job.has_explicit_needs:
        return "the earlier stages"
    more = [f"and {len(job.needs) - _NEEDS_NAMED} more"] if len(job.needs) > _NEEDS_NAMED else []
    return ", ".join([*job.needs[:_NEEDS_NAMED], *more]) or None


def closing_lines(summary: Summary, records: Mapping[str, JobRecord]) -> list[str]:
    """Return what is left out, the table, and the reason for each job that has not passed. A failure comes last."""
    jobs, by_reason = summary["jobs"], dict[str, "list[str]"]()
    for each in summary["left_out"]:
        by_reason.setdefault(each["reason"], []).append(each["name"])
    lines = [printable(f"Left out: {', '.join(names)}: {reason}") for reason, names in by_reason.items()]
    if len(lines) > _LEFT_OUT_NAMED:
        lines[_LEFT_OUT_NAMED:] = ["More jobs are left out. The page lists them."]
    rows = [(each["name"], each["stage"], each["status"], duration(each["duration"]), each["host"]) for each in jobs]
    lines += table(("JOB", "STAGE", "STATUS", "TOOK", "HOST"), rows, _LONGEST_NAME)
    for job in sorted(jobs, key=lambda each: each["status"] == FAILED):
        if job["msg"] and job["status"] not in (PASSED, SKIPPED):
            lines += map(printable, _cause(job, records.get(job["name"], JobRecord())))
    return lines


def verdict_lines(summary: Summary, page: str, *, has_network: bool) -> list[str]:
    """Return the task's message, which Ansible prints last. It ends with what the operator may have to change."""
    status, kind, failed = (
        summary["status"],
        summary["failure_kind"],
        [j for j in summary["jobs"] if j["status"] == FAILED],
    )
    if not kind:
        extent = ", as far as it was asked to run" if summary["partial"] else ""
        return [" ".join(filter(None, [f"The pipeline passed{extent}.", _what_ran(summary), f"See {page}"]))]
    why = "it has no job to run" if kind == NOTHING_TO_RUN else status
    lines = [*filter(None, [summary["msg"]]), f"The pipeline did not pass ({why}). See {page}"]
    if kind == UNSUPPORTED:
        lines.append(_ACCEPT_UNSUPPORTED)
    if refused := sorted({each["host"] for job in failed for each in job["egress"] if not each["allowed"]}):
        lines.append(f"The allow-list refused {one_line(', '.join(refused))}. sandbox_pipeline_allow admits a host.")
    elif not has_network and any(job["failure_kind"] == "step" for job in failed):
        lines.append("The jobs had no network. If one needs a host, name that in sandbox_pipeline_allow.")
    return lines


def _what_ran(summary: Summary) -> str | None:
    if not summary["commit"]:
        return None
    changes = ", with changes that are not committed" if summary["dirty"] else ""
    return f"It ran commit {summary['commit'][:12]} as {quoted(summary['ref'])}{changes}."


def _cause(job: Mapping[str, Any], record: JobRecord) -> Iterator[str]:
    quotes, (first, *others) = quotes_and_cause(job["msg"], record.quoted_lines)
    yield f"{one_line(job['name'])}: {first}"
    if (tests := job["tests"]) and tests["failures"]:
        yield from (f"  failed: {each['name']}: {each['message']}" for each in tests["failures"][:_TESTS_NAMED])
        if tests["failed"] > _TESTS_NAMED:
            yield f"  and {tests['failed'] - _TESTS_NAMED} more tests"
    else:
        yield from (line for quote in quotes for line in quote[-_LINES_QUOTED:])
    yield from (f"  {sentence}" for sentence in filter(None, [job["note"], *others]))
