#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_exec.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._edge import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.command_options import COMMAND, command
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.options import NAME, Spec
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.task import Task, run
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.execute import blank, execute
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.labels import checked_name
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.report import Report

ARGUMENT_SPEC: Spec = {
    **NAME,
    **COMMAND,
    "timeout": {"type": "raw", "default": "30m"},
    "on_timeout": {"type": "str", "default": "stop", "choices": ["stop", "restart"]},
}


def operate(task: Task) -> Report:
    return execute(
        task.engine,
        task.labels,
        checked_name(task.params["name"]),
        command(task.params, task.timeout),
        restart=task.params["on_timeout"] == "restart",
        check_mode=task.check_mode,
    )


def main() -> None:
    run(ARGUMENT_SPEC, operate, blank())


if __name__ == "__main__":
    main()
