#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_info.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._edge import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.options import Spec
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.task import Task, run
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.info import blank, info
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.labels import checked_name
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.report import Report

ARGUMENT_SPEC: Spec = {"name": {"type": "raw"}, "timeout": {"type": "raw", "default": "10m"}}


def operate(task: Task) -> Report:
    name = task.params["name"]
    return info(task.engine, task.labels, None if name is None else checked_name(name))


def main() -> None:
    run(ARGUMENT_SPEC, operate, blank())


if __name__ == "__main__":
    main()
