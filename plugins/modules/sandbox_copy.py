# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_copy.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.link import Link, linked
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.common import (
    NAME,
    Spec,
    Task,
    parse_name,
    timeout_option,
)
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.files import read_source
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.scalars import require_nonempty
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.transfer import EXCLUDE, FILES_ON
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.task import run
from ansible_collections.buildhost.sandbox.plugins.module_utils._model.outcome import Outcome
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.transfer.copy import CopyResult, copy

ARGUMENT_SPEC: Spec = {
    **NAME,
    **EXCLUDE,
    **FILES_ON,
    **timeout_option("10m"),
    "src": {"type": "path", "required": True},
    "dest": {"type": "str", "default": "/work/repo/"},
}


def operate(task: Task, link: Link) -> Outcome[CopyResult]:
    params, name = task.params, parse_name(task.params["name"])
    src, dest = read_source(params, link), require_nonempty("dest", params["dest"])
    return copy(task.engine, task.keys, name, src, dest, task.check_mode)


def main() -> None:
    run(ARGUMENT_SPEC, linked(operate), CopyResult())


if __name__ == "__main__":
    main()
