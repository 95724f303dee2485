#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_copy.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._edge import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.options import NAME, Spec, filled
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.task import Task, run
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.transfer_options import EXCLUDE
from ansible_collections.buildhost.sandbox.plugins.module_utils._files.pack import Exclude
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.copy import blank, copy
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.labels import checked_name
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.report import Report

ARGUMENT_SPEC: Spec = {
    **NAME,
    **EXCLUDE,
    "src": {"type": "path", "required": True},
    "dest": {"type": "str", "default": "/work/repo/"},
    "timeout": {"type": "raw", "default": "10m"},
}


def operate(task: Task) -> Report:
    params = task.params
    name, src, dest = checked_name(params["name"]), filled("src", params["src"]), filled("dest", params["dest"])
    return copy(task.engine, task.labels, name, src, dest, Exclude(params["exclude"] or []), task.check_mode)


def main() -> None:
    run(ARGUMENT_SPEC, operate, blank())


if __name__ == "__main__":
    main()
