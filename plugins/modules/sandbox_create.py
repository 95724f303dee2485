#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_create.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._edge import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.create_options import CREATE, blueprint
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.options import NAME, Spec
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.task import Task, run
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.create import blank, create
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.report import Report
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.units import duration

ARGUMENT_SPEC: Spec = {
    **NAME,
    **CREATE,
    "ttl": {"type": "raw", "default": "2h"},
    "recreate": {"type": "bool", "default": False},
    "timeout": {"type": "raw", "default": "30m"},
}


def operate(task: Task) -> Report:
    params = task.params
    plan = blueprint(params, task.labels, params["name"], duration("ttl", params["ttl"]))
    return create(task.engine, task.labels, plan, recreate=params["recreate"], check_mode=task.check_mode)


def main() -> None:
    run(ARGUMENT_SPEC, operate, blank())


if __name__ == "__main__":
    main()
