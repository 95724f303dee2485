#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_run.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._edge import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.job_options import JOB, job
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.task import Task, run
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.job import blank, run_job
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.report import Report

ARGUMENT_SPEC = JOB


def operate(task: Task) -> Report:
    return run_job(task.engine, task.labels, job(task), task.check_mode)


def main() -> None:
    run(ARGUMENT_SPEC, operate, blank())


if __name__ == "__main__":
    main()
