# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_exec.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.link import Link, linked, shorten_live_result
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.command import (
    COMMAND,
    LIVE,
    read_command,
)
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.common import (
    NAME,
    Spec,
    Task,
    parse_name,
    timeout_option,
)
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.task import run
from ansible_collections.buildhost.sandbox.plugins.module_utils._model.outcome import Outcome
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.execute.run import ExecResult, execute

ARGUMENT_SPEC: Spec = {
    **NAME,
    **COMMAND,
    **LIVE,
    **timeout_option("30m"),
    "start": {"type": "bool", "default": False},
    "on_timeout": {"type": "str", "default": "stop", "choices": ["stop", "restart"]},
}


def operate(task: Task, link: Link) -> Outcome[ExecResult]:
    return execute(
        task.engine,
        task.keys,
        parse_name(task.params["name"]),
        read_command(task.params, task.timeout)._replace(live=link.live),
        start=bool(task.params["start"]),
        restart=task.params["on_timeout"] == "restart",
        check_mode=task.check_mode,
    )


def main() -> None:
    run(ARGUMENT_SPEC, linked(operate), ExecResult(), shorten_live_result)


if __name__ == "__main__":
    main()
