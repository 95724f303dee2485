# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_destroy.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible import common_options as common
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.task import run
from ansible_collections.buildhost.sandbox.plugins.module_utils._report.outcome import Outcome
from ansible_collections.buildhost.sandbox.plugins.module_utils._sandbox.teardown_options import (
    TEARDOWN,
    teardown_with_options,
)
from ansible_collections.buildhost.sandbox.plugins.module_utils._teardown.scope import Scope
from ansible_collections.buildhost.sandbox.plugins.module_utils._teardown.sweep import TeardownResult

ARGUMENT_SPEC: common.Spec = {**common.NAME, **TEARDOWN}


def operate(task: common.Task) -> Outcome[TeardownResult]:
    return teardown_with_options(task, Scope(task.keys, common.parse_name(task.params["name"])))


def main() -> None:
    run(ARGUMENT_SPEC, operate, TeardownResult())


if __name__ == "__main__":
    main()
