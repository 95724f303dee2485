# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads sandbox_run's options, every step included, before anything is created."""

from __future__ import annotations

import os
from functools import partial

from .._base.files.options import EXCLUDE, FETCH_LIMITS, FILES_ON, read_fetch_limits
from .._base.scalars import Spec
from .._base.units import parse_duration
from .._job.artifacts.options import ARTIFACTS, read_artifacts, read_job_destination, wanted_patterns
from .._job.cache.options import CACHE, read_caches
from .._job.git.options import GIT, Clone, read_git
from .._job.job import Job, default_ttl
from .._job.job_log import JobLog
from .._job.setup.options import SETUP, read_setup
from .._job.source.options import read_job_sources
from .._sandbox.options import SANDBOX, read_sandbox
from .._sandbox.step.command import Command, Log
from .._sandbox.step.options import read_log_path
from . import common_options
from .link import Link
from .private import secrets_in_any_text
from .step_options import STEPS, read_steps

DEFAULT_STAGING_DIR = "/var/tmp"  # /tmp is often in memory.
JOB: Spec = {
    "name": {"type": "raw"},
    **SANDBOX,
    **SETUP,
    **GIT,
    **STEPS,
    **CACHE,
    **EXCLUDE,
    **FETCH_LIMITS,
    **FILES_ON,
    **common_options.timeout_option("1h"),
    **common_options.EXTRA_OPTIONS,
    "staging_dir": {"type": "path", "default": DEFAULT_STAGING_DIR},
    "ttl": {"type": "raw"},
    "src": {"type": "raw"},
    **ARTIFACTS,
    "keep": {"type": "str", "default": "never", "choices": ["never", "on_failure"]},
}


def read_job(task: common_options.Task, link: Link, controller_log: Log | None = None) -> Job:
    params, timeout = task.params, task.timeout
    name = f"job-{os.urandom(6).hex()}" if params["name"] is None else params["name"]
    ttl = (
        default_ttl(timeout, task.engine.api_timeout) if params["ttl"] is None else parse_duration("ttl", params["ttl"])
    )
    artifacts = read_artifacts(params)
    read_fetch_limits(params)  # A mistake is refused even where these are not used.
    sandbox, caches = read_sandbox(params, task.keys, name, ttl), read_caches(params)
    log, live = controller_log or read_log_path(params["log_path"]), link.live if params["live"] else None
    steps = read_steps(params, sandbox, timeout, log, link.live)
    first = steps[0].command
    setup, repository = read_setup(params, timeout, first.known_secrets), read_git(params)
    if setup:
        setup = setup._replace(command=setup.command._replace(log=log, live=live))
    output = Command([], timeout, log=log, max_log=first.max_log, known_secrets=first.known_secrets, live=live)
    sources = read_job_sources(params, link.files)
    dest, fetch = read_job_destination(params, link.files, (task.link or {}).get("task")), None
    if dest and artifacts:
        from .._job.artifacts.collect import fetch_artifacts

        fetch = partial(fetch_artifacts, artifacts, dest)
    return Job(
        sandbox=sandbox._replace(
            setup_digest=setup.digest if setup else None,
            step_containers=tuple(step.container for step in steps if step.container),
            clones=repository is not None,
            caches_home=any(cache.has_home_path for cache in caches),
        ),
        setup=setup,
        clone=Clone(repository, output) if repository else None,
        sources=sources,
        steps=steps,
        fetch=fetch,
        dest=dest,
        keep_on_failure=params["keep"] == "on_failure",
        caches=caches,
        log=JobLog(log, live, secrets_in_any_text(params)),
        replaced_in_dest=wanted_patterns(artifacts) if params["name"] is None else None,
    )
