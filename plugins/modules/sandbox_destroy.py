# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_destroy.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible import quick_start  # noqa: F401
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.common import (
    NAME,
    Spec,
    Task,
    parse_name,
)
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.teardown import (
    TEARDOWN,
    teardown_with_options,
)
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.task import run
from ansible_collections.buildhost.sandbox.plugins.module_utils._model.outcome import Outcome
from ansible_collections.buildhost.sandbox.plugins.module_utils._model.scope import Scope
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.teardown.sweep import TeardownResult

ARGUMENT_SPEC: Spec = {**NAME, **TEARDOWN}


def operate(task: Task) -> Outcome[TeardownResult]:
    return teardown_with_options(task, Scope(task.keys, parse_name(task.params["name"])))


def main() -> None:
    run(ARGUMENT_SPEC, operate, TeardownResult())


if __name__ == "__main__":
    main()
