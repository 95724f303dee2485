# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documented in sandbox_fetch.yml."""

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
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.files import read_destination
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.scalars import require_nonempty
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.options.transfer import (
    FETCH_LIMITS,
    FILES_ON,
)
from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.task import run
from ansible_collections.buildhost.sandbox.plugins.module_utils._files.unpack import FetchResult
from ansible_collections.buildhost.sandbox.plugins.module_utils._model.outcome import Outcome
from ansible_collections.buildhost.sandbox.plugins.module_utils._ops.transfer.fetch import fetch

ARGUMENT_SPEC: Spec = {
    **NAME,
    **FETCH_LIMITS,
    **FILES_ON,
    **timeout_option("10m"),
    "src": {"type": "str", "required": True},
    "dest": {"type": "path", "required": True},
}


def operate(task: Task, link: Link) -> Outcome[FetchResult]:
    params, name = task.params, parse_name(task.params["name"])
    src = require_nonempty("src", params["src"])
    return fetch(task.engine, task.keys, name, src, read_destination(params, link, src), task.check_mode)


def main() -> None:
    run(ARGUMENT_SPEC, linked(operate), FetchResult())


if __name__ == "__main__":
    main()
