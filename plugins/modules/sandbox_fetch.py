#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_fetch.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._edge import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.options import NAME, Spec, filled
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.task import Task, run
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.transfer_options import LIMITS, limits
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.fetch import blank, fetch
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.labels import checked_name
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.report import Report

ARGUMENT_SPEC: Spec = {
    **NAME,
    **LIMITS,
    "src": {"type": "str", "required": True},
    "dest": {"type": "path", "required": True},
    "timeout": {"type": "raw", "default": "10m"},
}


def operate(task: Task) -> Report:
    params = task.params
    name, src, dest = checked_name(params["name"]), filled("src", params["src"]), filled("dest", params["dest"])
    return fetch(task.engine, task.labels, name, src, dest, limits(params), task.check_mode)


def main() -> None:
    run(ARGUMENT_SPEC, operate, blank())


if __name__ == "__main__":
    main()
