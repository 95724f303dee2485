# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Checks a host before it gets any job: the operator's options, the engine, and what it has room for."""

from __future__ import annotations

import os
from typing import NamedTuple

from ..._base.scalars import Params
from ..._core.engine.deadline import Cancellation
from ..._sandbox.images.pull import present_image
from ..._sandbox.provision import require_fit_engine
from ..common_options import read_task
from ..job_options import read_job
from ..link import Link
from .options import checked_options


class HostFacts(NamedTuple):
    has_user_namespace: bool
    processor: str  # As `uname -m` prints it.
    room: int  # How many jobs its processors and its memory hold.


def check_host(options: Params, cancellation: Cancellation) -> tuple[HostFacts, str]:
    """Return the host, and the directory in which it may store files. Raise BadInput for a mistake in the options."""
    task = read_task(checked_options({"image": "unused", **options, "steps": ["true"]}), cancellation, check_mode=True)
    sandbox, engine = read_job(task, Link()).sandbox, task.engine.next_phase()
    engine.connect()
    if sandbox.allow or sandbox.clones:
        present_image(engine, sandbox.proxy.image, sandbox.pull)
    if sandbox.docker:
        require_fit_engine(engine, sandbox)
        present_image(engine, sandbox.docker.image, sandbox.pull)
    room = max(1, min(engine.cpu_count(), engine.total_memory() // sandbox.main.limits.memory))
    return HostFacts(engine.has_user_namespace(), os.uname().machine, room), task.params["staging_dir"]
