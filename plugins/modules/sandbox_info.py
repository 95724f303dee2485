# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_info.yml."""

from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible import common_options as common
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.scalars import mapping
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.task import run
from ansible_collections.buildhost.sandbox.plugins.module_utils._report.outcome import Outcome
from ansible_collections.buildhost.sandbox.plugins.module_utils._sandbox.describe import InfoResult, info

ARGUMENT_SPEC: common.Spec = {"name": {"type": "raw"}, "labels": {"type": "dict"}, **common.timeout_option("10m")}


def operate(task: common.Task) -> Outcome[InfoResult]:
    name, labels = task.params["name"], mapping("labels", task.params["labels"])
    return info(task.engine, task.keys, None if name is None else common.parse_name(name), labels)


def main() -> None:
    run(ARGUMENT_SPEC, operate, InfoResult())


if __name__ == "__main__":
    main()
