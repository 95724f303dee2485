# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads sandbox_run's options, every step included, before anything is created."""

from __future__ import annotations

import os
from functools import partial

from ansible.module_utils.parsing.convert_bool import boolean

from ..._link.spool import Spool
from ..._model.command import Log
from ..._model.errors import BadInput
from ..._model.units import parse_duration
from ..._model.workspace import REPO, absolute, is_under, parts_below
from ..._ops.job.artifacts import Artifact
from ..._ops.job.run import Job, default_ttl
from ..._text.display import quoted
from ..link import Link
from .cache import CACHE, read_caches
from .command import read_log_path
from .common import Spec, Task, timeout_option
from .files import read_destination, read_source
from .sandbox import SANDBOX, read_sandbox
from .scalars import require_nonempty
from .steps import STEPS, read_steps
from .transfer import EXCLUDE, FETCH_LIMITS, FILES_ON, read_exclude, read_fetch_limits

MOST_ARTIFACTS = 200

JOB: Spec = {
    "name": {"type": "raw"},
    **SANDBOX,
    **STEPS,
    **CACHE,
    **EXCLUDE,
    **FETCH_LIMITS,
    **FILES_ON,
    **timeout_option("1h"),
    "ttl": {"type": "raw"},
    "src": {"type": "path"},
    "artifacts": {"type": "list", "elements": "raw", "default": []},
    "dest": {"type": "path"},
    "keep": {"type": "str", "default": "never", "choices": ["never", "on_failure"]},
}


def read_job(task: Task, link: Link) -> Job:
    params, timeout = task.params, task.timeout
    name = f"job-{os.urandom(6).hex()}" if params["name"] is None else params["name"]
    ttl = (
        default_ttl(timeout, task.engine.api_timeout) if params["ttl"] is None else parse_duration("ttl", params["ttl"])
    )
    artifacts = params["artifacts"] or []
    if len(artifacts) > MOST_ARTIFACTS:
        raise BadInput(f"artifacts has more than {MOST_ARTIFACTS} entries. Name a directory or a pattern instead.")
    if artifacts and params["dest"] is None:
        raise BadInput("artifacts needs dest, the directory that they are fetched to.")
    read_exclude(params), read_fetch_limits(params)  # A mistake is refused even where they are not used.
    return Job(
        sandbox=read_sandbox(params, task.keys, name, ttl),
        src=None if params["src"] is None else read_source(params, link, of_job=True),
        steps=read_steps(params, timeout, _log(task, link), link.live),
        artifacts=[_artifact(each) for each in artifacts],
        dest=read_destination(params, link) if artifacts else None,
        keep_on_failure=params["keep"] == "on_failure",
        caches=read_caches(params),
    )


def _log(task: Task, link: Link) -> Log | None:
    path = task.params["log_path"]
    if path is None or not (link.files and task.link):
        return read_log_path(path)
    link.files.spool = Spool(require_nonempty("log_path", path), task.link["spool_directory"])
    link.files.call("check_log", partial(task.engine.check, "write-log", ""))
    return link.files.spool


def _artifact(given: object) -> Artifact:
    entry = given if isinstance(given, dict) else {"path": given}
    if not entry.keys() <= {"path", "optional"}:
        raise BadInput("Each entry of artifacts must be a path, or a mapping with the keys path and optional.")
    path = absolute(require_nonempty("The path of an artifact", entry.get("path")))
    if not is_under(path, REPO):
        raise BadInput(f"The artifact {quoted(entry['path'])} is not under {REPO}.")
    try:
        return Artifact(tuple(parts_below(path, REPO)), boolean(entry.get("optional", False)))
    except TypeError as error:
        raise BadInput(f"optional of the artifact {quoted(entry['path'])} must be true or false.") from error
