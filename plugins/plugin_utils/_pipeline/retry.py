# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The store in dest: the archives that pass between jobs, and what a later run needs to retry this one."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, NamedTuple

from ...module_utils._ansible.worker.tree import Tree
from ...module_utils._base.errors import BadInput
from ...module_utils._base.text.display import quoted
from .._gitlab.pipeline import Job
from .._source.facts import Facts
from .files import write
from .record import JobRecord
from .settings import Settings

_RUN, _PASSED = "run.json", "passed.jsonl"
_ARCHIVE = re.compile(r"[0-9a-f]{12}\.(checkout|excluded|answers|artifacts|reports|images|cache-\d+)")
_TIME_LIMITS = ("timeout", "CI_JOB_TIMEOUT")


class EarlierRun(NamedTuple):
    id: str
    facts: Facts
    trees: list[Tree]  # Those of a directory.
    passed: dict[str, tuple[str, JobRecord]]  # Each job that has passed, with the digest of what it ran.
    is_complete: bool  # Whether it has passed, with no job left that could still be run.

    def kept_records(self, jobs: Sequence[Job], waived: Collection[str]) -> dict[str, JobRecord]:
        """Return the records of the jobs that have passed, unless they or what they need are now different."""
        changed: set[str] = set()
        for job in (each for each in jobs if each.name in self.passed):
            if self.passed[job.name][0] != _job_digest(job, waived) or changed.intersection(job.needs):
                changed.add(job.name)
        return {job.name: self.passed[job.name][1] for job in jobs if job.name in self.passed.keys() - changed}


class RetryStore:
    def __init__(self, directory: str) -> None:
        self.directory = directory

    def begin(self, settings: Settings, run_id: str, facts: Facts, trees: Sequence[Tree]) -> None:
        self.forget()
        run = {"identity": _identity(settings), "id": run_id, "facts": facts, "trees": trees, "complete_for": None}
        write(self._path(_RUN), json.dumps(run))

    def add_passed(self, job: Job, waived: Collection[str], record: JobRecord) -> None:
        with open(self._path(_PASSED), "a", encoding="utf-8") as file:
            file.write(json.dumps([job.name, _job_digest(job, waived), asdict(record)]) + "\n")

    def mark_complete(self, settings: Settings) -> None:
        run = {**self._run(), "trees": [], "complete_for": _request_digest(settings)}
        self.forget()
        write(self._path(_RUN), json.dumps(run))

    def forget(self) -> None:
        for name in (_RUN, _PASSED):
            with suppress(FileNotFoundError):
                os.unlink(self._path(name))

    def tidy(self) -> None:
        """Remove the archives that no retry would need."""
        kept = {tree[0] for tree in self._run().get("trees", [])}
        for _, record in self._passed().values():
            kept.update(tree[0] for tree in (record.artifacts, *record.caches.values()) if tree)
        for name in set(filter(_ARCHIVE.fullmatch, os.listdir(self.directory))) - kept:
            os.unlink(self._path(name))

    def load(self, settings: Settings) -> EarlierRun:
        if not (run := self._run()):
            raise BadInput(f"sandbox_pipeline_retry is set, but {quoted(settings.dest)} has no run to retry.")
        for name, value in _identity(settings).items():
            if run["identity"][name] != value:
                had = "none" if run["identity"][name] is None else quoted(run["identity"][name])
                raise BadInput(f"sandbox_pipeline_retry is set, but the run in dest had another {name}: {had}.")
        if run["complete_for"] not in (None, _request_digest(settings)):
            raise BadInput(
                "The run in dest has passed in full, with other variables. Leave sandbox_pipeline_retry out."
            )
        trees, passed = [Tree(*each) for each in run["trees"]], self._passed()
        others = [tree for _, each in passed.values() for tree in (each.artifacts, *each.caches.values()) if tree]
        if not all(_ARCHIVE.fullmatch(tree[0]) for tree in (*trees, *others)):
            raise BadInput(f"{quoted(self.directory)} is damaged, so its run cannot be retried.")
        return EarlierRun(run["id"], Facts(*run["facts"]), trees, passed, bool(run["complete_for"]))

    def _path(self, name: str) -> str:
        return os.path.join(self.directory, name)

    def _run(self) -> dict[str, Any]:
        with suppress(FileNotFoundError), open(self._path(_RUN), encoding="utf-8") as file:
            return dict(json.load(file))
        return {}

    def _passed(self) -> dict[str, tuple[str, JobRecord]]:
        with suppress(FileNotFoundError), open(self._path(_PASSED), encoding="utf-8") as file:
            rows = (json.loads(line) for line in file if line.endswith("\n"))
            return {name: (digest, JobRecord(**record)) for name, digest, record in rows}
        return {}


def _identity(settings: Settings) -> dict[str, Any]:
    return {"repo or src": settings.source, **settings.revision._asdict(), "value for trusted": settings.is_trusted}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()


def _request_digest(settings: Settings) -> str:
    secrets = [each.about for each in settings.secrets]
    choices = settings.wanted, settings.skipped, settings.variables, settings.registry, sorted(settings.includes)
    return _digest([settings.file, settings.config, *choices, secrets])


def _job_digest(job: Job, waived: Collection[str]) -> str:
    """The time limit is left out, since raising it is a reason for a retry."""

    def stable(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: stable(each) for key, each in value.items() if key not in _TIME_LIMITS}
        return [stable(each) for each in value] if isinstance(value, (list, tuple)) else value

    return _digest(stable([job.options, [(name, name in waived) for name in job.needs], job.artifacts, job.secrets]))
