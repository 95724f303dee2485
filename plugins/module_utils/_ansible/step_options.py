# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The option `steps` of sandbox_run."""

from __future__ import annotations

import re
from typing import Any

from .._base import scalars, units
from .._base.errors import BadInput
from .._base.scalars import Params, Spec
from .._base.text.display import quoted
from .._base.text.secrets import Secrets, mask_long_values
from .._core.link.live_feed import LiveFeed
from .._job.steps import Step
from .._job.when import ON_SUCCESS, WHEN
from .._sandbox.container.container_spec import WORKSPACE_VOLUME, ContainerSpec
from .._sandbox.container.options import read_image
from .._sandbox.options import read_user, require_shared_kernel
from .._sandbox.sandbox_spec import SandboxSpec
from .._sandbox.step.command import Log
from .._sandbox.step.options import COMMAND, LIVE, read_command
from .link import shorten_live_result
from .private import secret_values

MOST_STEPS = 200
LARGEST_OUTPUT_IN_ALL = 256 * units.MIB
_LONGEST_DEFAULT_NAME = 60

_STEP: Spec = {
    "name": {"type": "str"},
    **COMMAND,
    "image": {"type": "str"},
    "read_only": {"type": "bool"},
    "live": {"type": "bool"},
    "timeout": {"type": "raw"},
    "network": {"type": "str", "choices": ["none"]},
    "allow_failure": {"type": "bool", "default": False},
    "when": {"type": "str", "default": ON_SUCCESS},  # Ansible's check of choices would not name the step.
}
STEPS: Spec = {
    "steps": {"type": "list", "elements": "dict", "required": True, "options": _STEP},
    "secrets": COMMAND["secrets"],
    "max_output": COMMAND["max_output"],
    "log_path": {"type": "path"},
    **LIVE,
}


def expand_steps(params: dict[str, Any]) -> None:
    """Turn each step that is only a script into a mapping, and give each step the job's max_output and live."""
    given = params.get("steps")
    if isinstance(given, str) and not _is_mapping(given):
        given = [given]
    if isinstance(given, list):
        steps = [each if _is_mapping(each) or each is None else {"script": each} for each in scalars.flattened(given)]
        inherited = {key: params[key] for key in ("max_output", "live") if params.get(key) is not None}
        params["steps"] = [{**inherited, **each} if isinstance(each, dict) else each for each in steps]
        for step in params["steps"]:
            if isinstance(step, dict):
                shorten_live_result(params, step)


def _is_mapping(step: object) -> bool:
    """Return whether a step is a mapping, which Ansible also takes as JSON or as `name=build command=make`.

    A malformed one counts too, so that it is refused. As a script it would be run, and quoted with its private values.
    """
    if not isinstance(step, str):
        return isinstance(step, dict)
    option = f"(?:{'|'.join(_STEP)})"
    as_pairs = re.match(f"{option}=", step) and re.search(r"\b(argv|command|shell|script)=", step)
    return bool(as_pairs or re.match(rf"""[\[{{\s]*["']?{option}["']?: |\[*\{{\s*["']\w+["']:""", step))


def read_steps(
    params: Params, sandbox: SandboxSpec, job_timeout: float, log: Log | None, live: LiveFeed | None
) -> list[Step]:
    if not 1 <= len(params["steps"] or []) <= MOST_STEPS:
        raise BadInput(f"steps must have between 1 and {MOST_STEPS} entries.")
    scalars.mapping("secrets", params["secrets"])
    secrets = Secrets(secret_values(params))
    steps = [
        _step(number, given, params, sandbox, job_timeout, secrets) for number, given in enumerate(params["steps"], 1)
    ]
    if sum(step.command.max_output for step in steps) > LARGEST_OUTPUT_IN_ALL:
        raise BadInput(f"The max_output of all steps adds up to more than {units.format_size(LARGEST_OUTPUT_IN_ALL)}.")
    is_live = [params["live"] if given["live"] is None else given["live"] for given in params["steps"]]
    return [
        step._replace(command=step.command._replace(log=step.command.log or log, live=live if is_shown else None))
        for step, is_shown in zip(steps, is_live)
    ]


def _step(number: int, given: Params, job: Params, sandbox: SandboxSpec, job_timeout: float, secrets: Secrets) -> Step:
    name = _default_name(number, given, job, secrets) if given["name"] is None else secrets.mask(given["name"])
    place = f"Step {number}, {quoted(name)}"
    try:
        timeout = job_timeout if given["timeout"] is None else units.parse_duration("timeout", given["timeout"])
        if given["when"] not in WHEN:
            raise BadInput(f"when must be one of {', '.join(WHEN)}, not {quoted(given['when'])}.")
        inherited = {"secrets": {**(job["secrets"] or {}), **(given["secrets"] or {})}}
        command = read_command({**given, **inherited}, timeout, secrets)
        return Step(
            name=scalars.require_nonempty("name", name),
            command=command,
            cut_network=given["network"] == "none",
            allow_failure=bool(given["allow_failure"]),
            when=given["when"],
            container=_own_container(given, job, sandbox),
        )
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from error


def _own_container(given: Params, job: Params, sandbox: SandboxSpec) -> ContainerSpec | None:
    if given["image"] is None:
        if given["read_only"] not in (None, sandbox.main.read_only):
            raise BadInput("read_only needs the step to have an image. For the job's own container, set it on the job.")
        return None
    require_shared_kernel(sandbox.main.runtime, "A step's image")
    read_only = sandbox.main.read_only if given["read_only"] is None else given["read_only"]
    return sandbox.main._replace(
        image=read_image("image", given["image"]),
        user=read_user(job["user"] if given["user"] is None else given["user"], read_only),
        env=sandbox.env_of(sandbox.main),
        volumes=(WORKSPACE_VOLUME,),
        read_only=read_only,
    )


def _default_name(number: int, given: Params, job: Params, secrets: Secrets) -> str:
    """Return the first line of the step's command that is no comment, masked and shortened."""
    source = next((given[key] for key in ("script", "shell", "command", "argv") if given[key] is not None), "")
    words = [each for each in scalars.flattened([source]) if not isinstance(each, dict)]
    text = (" " if source is given["argv"] else "\n").join(map(str, words))
    private = [str(value) for options in (job, given) for value in (options["env"] or {}).values()]
    lines = (line.strip() for line in mask_long_values(secrets.mask(text), private).splitlines())
    name = next((line for line in lines if line and not line.startswith("#")), f"step {number}")
    return name if len(name) <= _LONGEST_DEFAULT_NAME else f"{name[: _LONGEST_DEFAULT_NAME - 3]}..."
