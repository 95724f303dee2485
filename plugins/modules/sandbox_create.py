# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_create.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.common import (
    NAME,
    Spec,
    Task,
    timeout_option,
)
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.sandbox import SANDBOX, read_sandbox
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.task import run
from ansible_collections.buildhost.sandbox.plugins.module_utils._model.outcome import Outcome
from ansible_collections.buildhost.sandbox.plugins.module_utils._model.units import parse_duration
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.create.create import CreateResult, create

ARGUMENT_SPEC: Spec = {
    **NAME,
    **SANDBOX,
    **timeout_option("30m"),
    "ttl": {"type": "raw", "default": "2h"},
    "recreate": {"type": "bool", "default": False},
}


def operate(task: Task) -> Outcome[CreateResult]:
    params = task.params
    spec = read_sandbox(params, task.keys, params["name"], parse_duration("ttl", params["ttl"]))
    return create(task.engine, task.keys, spec, recreate=params["recreate"], check_mode=task.check_mode)


def main() -> None:
    run(ARGUMENT_SPEC, operate, CreateResult())


if __name__ == "__main__":
    main()
