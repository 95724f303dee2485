# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_run.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.common import Task
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.job import JOB, read_job
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.steps import expand_steps
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.task import run
from ansible_collections.buildhost.sandbox.plugins.module_utils._model.outcome import Outcome
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.job.run import JobResult, run_job

ARGUMENT_SPEC = JOB


def operate(task: Task) -> Outcome[JobResult]:
    return run_job(task.engine, task.keys, read_job(task), task.check_mode)


def main() -> None:
    run(ARGUMENT_SPEC, operate, JobResult(), expand_steps)


if __name__ == "__main__":
    main()
