#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_prune.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._edge import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.options import Spec
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.task import Task, run
from ansible_collections.buildhost.sandbox.plugins.module_utils._edge.teardown_options import TEARDOWN, teardown_options
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.teardown import blank, teardown
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.errors import BadInput
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.report import Report
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.scalars import mapping
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.scope import Selection
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.units import age

_ABSENT = "(not given)"

ARGUMENT_SPEC: Spec = {
    **TEARDOWN,
    # Ansible shows a null and a missing option alike, and a null selector must not select everything.
    "older_than": {"type": "raw", "fallback": (lambda: _ABSENT, [])},
    "labels": {"type": "dict", "fallback": (lambda: {_ABSENT: ""}, [])},
    "expired": {"type": "bool", "default": False},
    "volume_grace": {"type": "raw", "default": "7d"},
}


def operate(task: Task) -> Report:
    params = task.params
    for selector in ("older_than", "labels", "expired"):
        if params[selector] in (None, "", {}):
            raise BadInput(f"{selector} is given but empty. To prune without this selector, leave it out.")
    selection = Selection(
        task.labels,
        older_than=None if params["older_than"] == _ABSENT else age("older_than", params["older_than"]),
        expired=params["expired"],
        volume_grace=age("volume_grace", params["volume_grace"], zero_ok=True),
        having=None if _ABSENT in params["labels"] else mapping("labels", params["labels"]),
    )
    return teardown(task.engine, selection, check_mode=task.check_mode, **teardown_options(params))


def main() -> None:
    run(ARGUMENT_SPEC, operate, blank())


if __name__ == "__main__":
    main()
