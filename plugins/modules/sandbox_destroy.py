#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_destroy.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._edge import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.options import NAME, Spec
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.task import Task, run
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.teardown_options import TEARDOWN, teardown_options
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.teardown import blank, teardown
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.labels import checked_name
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.report import Report
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.scope import Scope

ARGUMENT_SPEC: Spec = {**NAME, **TEARDOWN}


def operate(task: Task) -> Report:
    scope = Scope(task.labels, checked_name(task.params["name"]))
    return teardown(task.engine, scope, check_mode=task.check_mode, **teardown_options(task.params))


def main() -> None:
    run(ARGUMENT_SPEC, operate, blank())


if __name__ == "__main__":
    main()
