# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs one job of a pipeline with sandbox_run's own code. Only its files come and go differently, as archives."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from ..._base.errors import BadInput
from ..._base.files.options import FetchLimits, FetchResult, read_fetch_limits
from ..._base.scalars import Params, mapping
from ..._base.text.display import quoted
from ..._base.units import MIB
from ..._core.engine.deadline import Cancellation
from ..._core.link.live_feed import LiveFeed
from ..._core.report.message import failure_message
from ..._core.report.outcome import Outcome
from ..._core.resources.listing import noticing_removal
from ..._core.resources.objects import Image
from ..._job.run_job import run_job
from ..._job.steps import Step
from ..._job.transfer import Route
from ..._job.verdict import JobResult
from ..._sandbox.container.container_spec import ContainerSpec
from ..._sandbox.sandbox_spec import SandboxSpec
from ..common_options import Task
from ..job_options import read_job
from ..link import Link
from ..result import masked, masked_result
from ..task import perform
from .options import checked_options
from .packing import Packer, names_in, new_archive
from .request import JobRequest, Output
from .tree import TreeSource

if TYPE_CHECKING:
    from .docker import JobDocker

_LARGEST_TREE, _MOST_FILES = 10 * 1024 * MIB, 1_000_000  # For a cache or the checkout, unless the options allow more.
_FROM_DOCKER_HUB = re.compile(r"(docker\.io/library/)?(?P<name>[^/@:]+)@.*")


class PipelineJob:
    """`store` is the worker's directory, which has the archives and gets the log."""

    def __init__(self, request: JobRequest, store: str, live: LiveFeed) -> None:
        self.params: Params = {}
        self._request = request
        self._store = store
        self._live = live
        self._made: dict[str, str] = {}  # The last entry of each archive, by the archive's name.
        self._docker: JobDocker | None = None

    def run(self, cancellation: Cancellation) -> dict[str, Any]:
        """Return what sandbox_run would, and under `archives` what the job has made."""
        outcome, other_host = Outcome(JobResult()), None
        with outcome.catching():
            log = os.path.join(self._store, self._request.log)
            options = self._request.options
            if self._request.docker.names or self._request.docker.pushed_images:
                from .docker import JobDocker

                self._docker = JobDocker(self._request, self._store)
                options = self._docker.with_local_names(options)
            self.params = checked_options({**options, "log_path": log})
            outcome, other_host = perform(self._operate, JobResult(), self.params, cancellation)
        pushed = self._docker.pushed if self._docker else {}
        return {
            **masked_result(outcome, self.params),
            "failed": outcome.failed,
            "msg": masked(self.params, failure_message(outcome, other_host)) if outcome.failed else "",
            "warnings": masked(self.params, outcome.warnings),
            "archives": {**self._made, **({self._request.images: ""} if pushed else {})},
            "pushed": pushed,
        }

    def _operate(self, task: Task) -> Outcome[JobResult]:
        request, job = self._request, read_job(task, Link(self._live))
        trees = [*filter(None, [request.checkout]), *request.inputs]
        job = job._replace(
            sandbox=self._sandbox(job.sandbox, task.params),
            clone=job.clone and job.clone._replace(parts=request.clone_script),
            sources=[TreeSource(self._path(each.name), each, keeps_times=each != request.checkout) for each in trees],
            steps_on=self._steps_on,
            fetch=partial(self._pack_outputs, read_fetch_limits(task.params)) if request.outputs else job.fetch,
        )
        if self._docker:
            job = self._docker.completed(job, max(read_fetch_limits(task.params).size, _LARGEST_TREE))
        return run_job(task.engine, task.ledger, job, check_mode=False)

    def _sandbox(self, spec: SandboxSpec, params: Params) -> SandboxSpec:
        """A pipeline knows its secrets, so the other variables of the job and its own services need no masking."""
        secrets = [value for value in mapping("secrets", params["secrets"]).values() if value]

        def with_public_env(container: ContainerSpec) -> ContainerSpec:
            names = (name for name, value in container.env.items() if not any(each in value for each in secrets))
            return container._replace(public_env=frozenset(names))

        count = 1 + self._request.own_services
        containers = (*map(with_public_env, spec.containers[:count]), *spec.containers[count:])
        pull = spec.pull._replace(public_only=self._request.public_images, may_have_moved=self._request.moved_images)
        return spec._replace(containers=containers, pull=pull, project_dir=self._request.project_dir)

    def _path(self, name: str) -> str:
        return os.path.join(self._store, name)

    def _steps_on(self, images: Mapping[str, Image], steps: list[Step]) -> list[Step]:
        self._refuse_local_images(images)
        image = images[self.params["image"]]
        if not (self._request.runs_entrypoint and any(image.entrypoint)):
            return steps
        more = [image.workdir, *image.entrypoint]
        return [each._replace(command=each.command._replace(argv=[*each.command.argv, *more])) for each in steps]

    def _refuse_local_images(self, images: Mapping[str, Image]) -> None:
        for name in images.keys() & set(self._request.official_images):
            origins = {match["name"] for each in images[name].digests if (match := _FROM_DOCKER_HUB.fullmatch(each))}
            if re.split("[:@]", name.rpartition("/")[2])[0] not in origins:
                raise BadInput(
                    f"The image {quoted(name)} on this host has not come from Docker Hub, so it may be private. "
                    "To let the file use it, add a pattern for it to sandbox_pipeline_images."
                )

    def _pack_outputs(self, limits: FetchLimits, route: Route, has_failed: bool) -> Outcome[FetchResult]:
        outcome = Outcome(FetchResult())
        for output in self._request.outputs:
            if (output.after_failure if has_failed else output.after_success) and not outcome.is_cut_short:
                with outcome.catching(), noticing_removal(route.engine, route.main):
                    self._pack(route, output, limits, outcome)
        with outcome.catching(), noticing_removal(route.engine, route.main):
            route.engine.inspect(route.main.resource)  # Files also look missing when the container is gone.
        return outcome

    def _pack(self, route: Route, output: Output, limits: FetchLimits, outcome: Outcome[FetchResult]) -> None:
        if output.is_cache or output.is_checkout:
            limits = FetchLimits(max(limits.size, _LARGEST_TREE), max(limits.files, _MOST_FILES))
        checkout = self._request.checkout
        tracked = names_in(self._path(checkout.name)) if output.untracked and checkout else set()
        what = "A cache" if output.is_cache else "The checkout" if output.is_checkout else "The artifacts"
        last, complaints = "", outcome.warnings if output.is_cache else outcome.problems
        with new_archive(self._path(output.name), what, complaints) as file:
            last = Packer(route.engine, route.main, output, file, limits, tracked).pack()
        if last:
            self._made[output.name] = last
        else:
            os.unlink(self._path(output.name))
