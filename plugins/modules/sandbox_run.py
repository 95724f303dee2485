# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_run.yml."""

from __future__ import annotations

from functools import partial

from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.link import Link, linked
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.common import Task
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.job import JOB, read_job
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.steps import expand_steps
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.task import run
from ansible_collections.buildhost.sandbox.plugins.module_utils._model.outcome import Outcome
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.job.run import CLOSING_SECONDS, JobResult, run_job

ARGUMENT_SPEC = JOB


def operate(task: Task, link: Link) -> Outcome[JobResult]:
    outcome = run_job(task.engine, task.keys, read_job(task, link), task.check_mode)
    if link.files and link.files.spool and not task.check_mode:
        with outcome.catching():  # The reply comes when all of the log is there.
            link.files.call("finish_log", partial(task.engine.next_phase(CLOSING_SECONDS).check, "write-log", ""))
    return outcome


def main() -> None:
    run(ARGUMENT_SPEC, linked(operate), JobResult(), expand_steps)


if __name__ == "__main__":
    main()
