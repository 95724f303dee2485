# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes the request that a worker gets for a job. This is the one place where a job's options are merged."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._ansible.worker.request import DockerRequest, JobRequest, Output
from ...module_utils._ansible.worker.tree import Tree
from ...module_utils._base.units import format_timestamp
from .._gitlab.pipeline import MANUAL, ON_FAILURE, ON_SUCCESS, Cache, Files, Job
from .._gitlab.variables import slug
from .secrets import secrets_on, with_secrets
from .settings import HostSettings, Settings

# The plan has used these already: they are no options of a single job.
_FOR_THE_PLAN = ("env", "git", "image", "timeout", "secrets", "exclude", "docker")
_LIMITS = ("memory", "cpus", "pids")
_USUAL = {"live": True, "max_output": 512}  # The log has all the output, and the message its end.


def new_id() -> str:
    return os.urandom(6).hex()


def artifacts_name(request_id: str) -> str:
    return f"{request_id}.artifacts"


def reports_name(request_id: str) -> str:
    return f"{request_id}.reports"


def cache_name(request_id: str, number: int) -> str:
    return f"{request_id}.cache-{number}"


def job_options(
    job: Job, host: HostSettings, settings: Settings, launch_variables: Mapping[str, str], caches: Sequence[Cache]
) -> dict[str, Any]:
    """Return the options of sandbox_run. `caches` are the job's, as far as the engine's volumes serve them."""
    secrets = secrets_on(host, settings) if settings.is_trusted else []
    own = with_secrets({**job.options, "env": {**job.options["env"], **launch_variables}}, job, secrets)
    limits = {name: host.options[name] for name in _LIMITS if host.options.get(name) is not None}
    own["services"] = [{**each, **limits} for each in own["services"]]
    own["cache"] = [entry for each in caches if (entry := _stored_cache(each))]
    options = {**{name: value for name, value in host.defaults.items() if name != "git"}, **_USUAL, **own}
    for name, value in host.options.items():
        if name not in _FOR_THE_PLAN:
            is_added = isinstance(value, list) and isinstance(own.get(name), list)
            options[name] = [*own[name], *value] if is_added else value
    if "trust_image" in own:  # The operator's options can take trust away, but cannot give it to a stranger's image.
        options["trust_image"] = own["trust_image"]
    options["docker"] = bool(job.docker_names) and host.has_docker
    if not options.get("allow") and options.get("network") == "bridge":
        options.pop("credentials", None)  # They are for the clone, and a job on a bridge has no proxy to add them.
    return options


def launch_variables(job: Job, host: str, tags: Sequence[str], slot: int, retries: int) -> dict[str, str]:
    """Return GitLab's variables that are known only when a job starts."""
    started = format_timestamp(time.time())
    return {
        "CI_JOB_STARTED_AT": started,
        "CI_JOB_STARTED_AT_SLUG": slug(started),
        "CI_JOB_RETRY_COUNT": str(retries),
        "CI_CONCURRENT_ID": str(slot),
        "CI_CONCURRENT_PROJECT_ID": str(slot),
        "CI_RUNNER_DESCRIPTION": host,
        "CI_RUNNER_TAGS": json.dumps(tags),
        **({"CI_JOB_MANUAL": "true"} if job.when == MANUAL else {}),
    }


def job_request(
    job: Job, options: Mapping[str, Any], checkout: Tree | None, inputs: Sequence[Tree], passed_on: Sequence[Cache]
) -> JobRequest:
    """`passed_on` are the job's caches that another job of this run may want."""
    request_id, artifacts = new_id(), job.artifacts
    outputs = [
        _output(artifacts_name(request_id), artifacts.files, artifacts.when),
        # GitLab keeps reports whatever became of the job.
        Output(reports_name(request_id), [*artifacts.junit, *artifacts.dotenv], after_failure=True),
        *(
            _output(cache_name(request_id, number), cache.files, cache.when)._replace(is_cache=True)
            for number, cache in enumerate(job.caches)
            if cache in passed_on
        ),
    ]
    wanted = [each for each in outputs if each.paths or each.untracked]
    return JobRequest(
        request_id,
        options,
        checkout,
        inputs,
        wanted,
        official_images=job.official_images,
        public_images=job.public_images,
        moved_images=job.moved_images,
        runs_entrypoint=job.runs_entrypoint,
        project_dir=job.project_dir,
        own_services=len(job.options["services"]),
        docker=DockerRequest(job.docker_names, job.own_registry, job.image_archives, job.pushed_images),
    )


def _output(name: str, files: Files, when: str) -> Output:
    return Output(name, *files, after_success=when != ON_FAILURE, after_failure=when != ON_SUCCESS)


def _stored_cache(cache: Cache) -> dict[str, Any] | None:
    """Return the entry of sandbox_run's option `cache`, which takes neither the whole checkout nor a variable."""
    paths = ["./*" if each == "." else each for each in cache.files.paths if "/$" not in each]
    if not (paths and (cache.restores or cache.saves)):
        return None
    own = {"key": cache.key, "paths": paths, "fallback_keys": list(cache.fallback_keys), "when": cache.when}
    return {**own, "restore": cache.restores, "save": cache.saves}
