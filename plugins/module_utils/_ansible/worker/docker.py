# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What Docker adds to a pipeline's job: its engine's names, its registry, and the images of earlier jobs."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from ..._base.files.options import FetchResult
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.report.outcome import Outcome
from ..._core.resources.listing import noticing_removal
from ..._core.resources.objects import Resource
from ..._core.resources.sandboxes import SandboxContainers
from ..._job.job import Job
from ..._job.transfer import Route
from ..._sandbox.container.container_spec import DOCKER
from ..._sandbox.images.names import PUSHED
from ..._sandbox.images.pull import obtain_image
from ..._sandbox.images.pushed import load_pushed_image
from ..._sandbox.instance import Instance
from ..._sandbox.sandbox_spec import SandboxSpec
from .packing import new_archive
from .registry_archives import RegistryArchives
from .request import JobRequest


class JobDocker:
    _sidecar: Resource  # It is known once the registry has been filled, and so before any step.

    def __init__(self, request: JobRequest, store: str) -> None:
        self.pushed: dict[str, str] = {}  # The digest of each name that this job has pushed.
        self._docker = request.docker
        self._own_services = request.own_services
        self._store = store
        self._output = os.path.join(store, request.images)
        self._local_names = {
            name: f"{PUSHED}:{request.id}-{number}-{re.sub('[^a-zA-Z0-9_.]+', '-', name)[-80:]}"
            for number, name in enumerate(request.docker.pushed_images)
        }

    @cached_property
    def _earlier(self) -> RegistryArchives:
        return RegistryArchives([os.path.join(self._store, name) for name in self._docker.archives])

    def with_local_names(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A pushed image never gets its own name on the host, where that may be a real image's."""

        def renamed(entry: Mapping[str, Any]) -> dict[str, Any]:
            return {**entry, "image": self._local_names.get(entry.get("image", ""), entry.get("image"))}

        own, operators = options["services"][: self._own_services], options["services"][self._own_services :]
        return {**renamed(options), "services": [*map(renamed, own), *operators]}

    def completed(self, job: Job, most_bytes: int) -> Job:
        spec = job.sandbox
        if self._docker.pushed_images:
            job = job._replace(load_images=partial(self._load_images, spec))
        if not spec.docker:
            return job
        docker = spec.docker._replace(names=tuple(self._docker.names), registry=self._docker.registry)
        job = job._replace(sandbox=spec._replace(docker=docker).with_own_sidecars())
        if not docker.registry:
            return job
        return job._replace(fill_registry=self._fill_registry, fetch=partial(self._fetch, job, most_bytes))

    def _load_images(self, spec: SandboxSpec, engine: Engine, ledger: Ledger, instance: Instance) -> None:
        helper = obtain_image(engine, spec.proxy.image, spec.pull, Outcome(None))
        for given, digest in self._docker.pushed_images.items():
            load_pushed_image(engine, ledger, instance, helper, self._earlier, digest, given, self._local_names[given])

    def _fill_registry(self, engine: Engine, ledger: Ledger, sandbox: SandboxContainers) -> None:
        (self._sidecar,) = sandbox.with_roles(ledger.keys, [DOCKER])
        self._earlier.hand_to(engine, self._sidecar)

    def _fetch(self, job: Job, most_bytes: int, route: Route, has_failed: bool) -> Outcome[FetchResult]:
        """As on GitLab, what a job has pushed stays pushed even if the job fails."""
        outcome = job.fetch(route, has_failed) if job.fetch else Outcome(FetchResult())
        if not outcome.is_cut_short:
            with outcome.catching(), noticing_removal(route.engine, route.main):
                with new_archive(self._output, "The pushed images", outcome.problems) as file:
                    self.pushed = self._earlier.pack_new(route.engine, self._sidecar, file, most_bytes)
                route.engine.inspect(self._sidecar)  # Files also look missing when the container is gone.
                if not self.pushed:
                    os.unlink(self._output)
        return outcome
