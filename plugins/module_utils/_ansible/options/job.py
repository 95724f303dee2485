# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads sandbox_run's options, every step included, before anything is created."""

from __future__ import annotations

import os

from ansible.module_utils.common.warnings import warn
from ansible.module_utils.parsing.convert_bool import boolean

from ..._model.errors import BadInput
from ..._model.units import MIB, format_size, parse_duration
from ..._model.workspace import REPO, absolute, is_under
from ..._ops.job.artifacts import Artifact
from ..._ops.job.run import Job, default_ttl
from ..._ops.job.steps import Step
from ..._text.display import quoted
from .command import COMMAND, read_command
from .common import Params, Spec, Task, timeout_option
from .sandbox import SANDBOX, read_sandbox
from .scalars import require_nonempty
from .transfer import EXCLUDE, FETCH_LIMITS, read_exclude, read_fetch_limits

MOST_STEPS = 200
MOST_ARTIFACTS = 200
LARGEST_OUTPUT_IN_ALL = 256 * MIB

_STEP: Spec = {
    "name": {"type": "str", "required": True},
    **COMMAND,
    "timeout": {"type": "raw"},
    "network": {"type": "str", "choices": ["none"]},
}

JOB: Spec = {
    "name": {"type": "raw"},
    **SANDBOX,
    **EXCLUDE,
    **FETCH_LIMITS,
    **timeout_option("1h"),
    "ttl": {"type": "raw"},
    "src": {"type": "path"},
    "steps": {"type": "list", "elements": "dict", "required": True, "options": _STEP},
    "artifacts": {"type": "list", "elements": "raw", "default": []},
    "dest": {"type": "path"},
    "log_path": {"type": "path"},
    "keep": {"type": "str", "default": "never", "choices": ["never", "on_failure"]},
}


def read_job(task: Task) -> Job:
    params, timeout = task.params, task.timeout
    name = f"job-{os.urandom(6).hex()}" if params["name"] is None else params["name"]
    ttl = (
        default_ttl(timeout, task.engine.api_timeout) if params["ttl"] is None else parse_duration("ttl", params["ttl"])
    )
    artifacts = params["artifacts"] or []
    if len(artifacts) > MOST_ARTIFACTS:
        raise BadInput(f"artifacts has more than {MOST_ARTIFACTS} entries. Name a directory instead.")
    if artifacts and params["dest"] is None:
        raise BadInput("artifacts needs dest, the directory on the build host that they are fetched to.")
    return Job(
        sandbox=read_sandbox(params, task.keys, name, ttl),
        src=None if params["src"] is None else require_nonempty("src", params["src"]),
        exclude=read_exclude(params),
        steps=_steps(params, timeout),
        artifacts=[_artifact(each) for each in artifacts],
        dest=require_nonempty("dest", params["dest"]) if artifacts else "",
        limits=read_fetch_limits(params),
        keep_on_failure=params["keep"] == "on_failure",
    )


def _steps(params: Params, job_timeout: float) -> list[Step]:
    if not 1 <= len(params["steps"] or []) <= MOST_STEPS:
        raise BadInput(f"steps must have between 1 and {MOST_STEPS} entries.")
    steps = [_step(number, given, params["log_path"], job_timeout) for number, given in enumerate(params["steps"], 1)]
    if sum(step.command.max_output for step in steps) > LARGEST_OUTPUT_IN_ALL:
        raise BadInput(f"The max_output of all steps adds up to more than {format_size(LARGEST_OUTPUT_IN_ALL)}.")
    return steps


def _step(number: int, given: Params, job_log: str | None, job_timeout: float) -> Step:
    place = f"Step {number}, {quoted(given['name'])}"
    try:
        timeout = job_timeout if given["timeout"] is None else parse_duration("timeout", given["timeout"])
        log_path = job_log if given["log_path"] is None else given["log_path"]
        command = read_command({**given, "log_path": log_path}, timeout, lambda words: warn(f"{place}: {words}"))
        return Step(require_nonempty("name", given["name"]), command, given["network"] == "none")
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from error


def _artifact(given: object) -> Artifact:
    entry = given if isinstance(given, dict) else {"path": given}
    if not entry.keys() <= {"path", "optional"}:
        raise BadInput("Each of artifacts is a path, or has the keys path and optional.")
    path = absolute(require_nonempty("The path of an artifact", entry.get("path")))
    if not is_under(path, REPO):
        raise BadInput(f"The artifact {quoted(entry['path'])} is not under {REPO}.")
    try:
        return Artifact(path, boolean(entry.get("optional", False)))
    except TypeError as error:
        raise BadInput(f"optional of the artifact {quoted(entry['path'])} must be true or false.") from error
