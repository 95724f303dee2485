# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs `setup` as root in a sandbox of its own, and keeps that sandbox's system as an image for later tasks."""

from __future__ import annotations

import json
import time

from ..._base.errors import Quote
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.report.outcome import Outcome
from ..._core.resources.labels import HELPER_LABELS
from ..._core.resources.objects import Image
from ..._core.resources.sandboxes import SandboxContainers
from ..._core.stop import stop_containers
from ..._sandbox.images.derived_images import Prepared, commit_image, find_made_from, image_labels, prepared_name
from ..._sandbox.network.basics import keeping_java_options
from ..._sandbox.sandbox_spec import SandboxSpec
from ..._sandbox.step.command import ExecResult, Title
from ..own_sandbox import preparation_sandbox, run_preparation
from .options import Setup

_TITLE = Title("setup", "Setup", may_fail=False)


def prepare_image(
    engine: Engine, ledger: Ledger, spec: SandboxSpec, setup: Setup, images: dict[str, Image]
) -> Outcome[Prepared]:
    """Return the image for the sandbox `spec`, after making it if it is missing or too old."""
    began, base, name = time.monotonic(), images[spec.main.image], prepared_name(spec.main.image, setup.digest)
    stored = find_made_from(engine, name, base)
    if stored and max(time.time() - stored.created, 0) < setup.max_age:
        return Outcome(Prepared(name, reused=True, duration=round(time.monotonic() - began, 3), found=stored))
    outcome, own = Outcome(Prepared()), _setup_sandbox(engine, spec)
    # The proxy's variables go to the command alone, as a commit would keep those of the container.
    command = setup.command._replace(env=keeping_java_options(own.env_of(own.main), base.env), title=_TITLE)

    def explain(ran: Outcome[ExecResult], output: list[Quote]) -> None:
        outcome.value.rc = ran.value.rc or None
        ran.summarise("The setup failed, so no image was kept.", output)

    def commit(containers: SandboxContainers) -> None:
        outcome.include(stop_containers(engine, containers.to_stop()))  # Nothing may go on writing during the commit.
        if not outcome.has_errors:
            given = [key for key, value in containers.main.labels.items() if value]
            ours = [key for key in given if ledger.keys.is_reserved(key) or key in HELPER_LABELS]
            labels = image_labels(ledger.keys, base, [*spec.labels, *ours])
            made = commit_image(engine, containers.main.resource, name, labels, _settings_of(base), stored)
            outcome.value.image, outcome.value.found = name, made

    with outcome.catching():
        run_preparation(engine, ledger, own, images, command, explain, commit, outcome)
    outcome.value.duration = round(time.monotonic() - began, 3)
    return outcome


def _setup_sandbox(engine: Engine, job: SandboxSpec) -> SandboxSpec:
    """Return a writable sandbox for root, with the job's image, limits and network."""
    spec = preparation_sandbox(engine, job, "setup", job.main._replace(user="root", read_only=False))
    return spec._replace(bridge=job.bridge, is_for_commit=True, trusts_images=job.trusts_images).with_own_sidecars()


def _settings_of(base: Image) -> list[str]:
    """Return the lines of a Dockerfile that put back what the setup's container had in place of the image's own."""
    return [
        f"USER {base.user or 'root'}",
        f"WORKDIR {base.workdir}",
        f"ENTRYPOINT {json.dumps(base.entrypoint or [''])}",  # For an empty list, Docker keeps the container's.
        f"CMD {json.dumps(base.command or ([] if base.entrypoint else ['/bin/sh']))}",
    ]
