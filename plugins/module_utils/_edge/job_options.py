# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads sandbox_run's options, every step included, before anything is created."""

from __future__ import annotations

import os

from ansible.module_utils.parsing.convert_bool import boolean

from .._files.pack import Exclude
from .._ops.job import Artifact, Job, Step, longest_life
from .._values.errors import BadInput
from .._values.text import quoted
from .._values.units import MIB, duration, show_size
from .._values.workspace import REPO, absolute, is_under
from .command_options import COMMAND, command
from .create_options import CREATE, blueprint
from .options import Params, Spec, filled
from .task import Task
from .transfer_options import EXCLUDE, LIMITS, limits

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
    **CREATE,
    **EXCLUDE,
    **LIMITS,
    "ttl": {"type": "raw"},
    "src": {"type": "path"},
    "steps": {"type": "list", "elements": "dict", "required": True, "options": _STEP},
    "artifacts": {"type": "list", "elements": "raw", "default": []},
    "dest": {"type": "path"},
    "log_path": {"type": "path"},
    "keep": {"type": "str", "default": "never", "choices": ["never", "on_failure"]},
    "timeout": {"type": "raw", "default": "1h"},
}


def job(task: Task) -> Job:
    params, timeout = task.params, task.timeout
    name = f"job-{os.urandom(6).hex()}" if params["name"] is None else params["name"]
    ttl = longest_life(timeout, task.engine.api_timeout) if params["ttl"] is None else duration("ttl", params["ttl"])
    artifacts = params["artifacts"] or []
    if len(artifacts) > MOST_ARTIFACTS:
        raise BadInput(f"artifacts has more than {MOST_ARTIFACTS} entries. Name a directory instead.")
    if artifacts and params["dest"] is None:
        raise BadInput("artifacts needs dest, the directory on the build host that they are fetched to.")
    return Job(
        plan=blueprint(params, task.labels, name, ttl),
        src=None if params["src"] is None else filled("src", params["src"]),
        exclude=Exclude(params["exclude"] or []),
        steps=_steps(params, timeout),
        artifacts=[_artifact(each) for each in artifacts],
        dest=filled("dest", params["dest"]) if artifacts else "",
        limits=limits(params),
        keep_on_failure=params["keep"] == "on_failure",
    )


def _steps(params: Params, job_timeout: float) -> list[Step]:
    if not 1 <= len(params["steps"] or []) <= MOST_STEPS:
        raise BadInput(f"steps must have between 1 and {MOST_STEPS} entries.")
    steps = []
    for number, given in enumerate(params["steps"], 1):
        try:
            timeout = job_timeout if given["timeout"] is None else duration("timeout", given["timeout"])
            log_path = params["log_path"] if given["log_path"] is None else given["log_path"]
            step_command = command({**given, "log_path": log_path}, timeout)
            steps.append(Step(filled("name", given["name"]), step_command, given["network"] == "none"))
        except BadInput as error:
            raise BadInput(f"Step {number}, {quoted(given['name'])}: {error}") from error
    if sum(step.command.max_output for step in steps) > LARGEST_OUTPUT_IN_ALL:
        raise BadInput(f"The max_output of all steps adds up to more than {show_size(LARGEST_OUTPUT_IN_ALL)}.")
    return steps


def _artifact(given: object) -> Artifact:
    entry = given if isinstance(given, dict) else {"path": given}
    if not entry.keys() <= {"path", "optional"}:
        raise BadInput("Each of artifacts is a path, or has the keys path and optional.")
    path = absolute(filled("The path of an artifact", entry.get("path")))
    if not is_under(path, REPO):
        raise BadInput(f"The artifact {quoted(entry['path'])} is not under {REPO}.")
    try:
        return Artifact(path, boolean(entry.get("optional", False)))
    except TypeError as error:
        raise BadInput(f"optional of the artifact {quoted(entry['path'])} must be true or false.") from error
