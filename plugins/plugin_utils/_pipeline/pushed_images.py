# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a job gets of the images that earlier jobs have pushed, to the run's own registry or a real one."""

from __future__ import annotations

from ...module_utils._sandbox.images.names import parse_image_name
from .._gitlab.pipeline import Job
from .board import Board


class PushedImages:
    """A job sees the images of the jobs that it needs, and of those before them."""

    def __init__(self, jobs: dict[str, Job], board: Board, *, is_trusted: bool) -> None:
        self._jobs = jobs
        self._board = board
        self._is_trusted = is_trusted
        self._engines: dict[str, set[str]] = {}  # For each job that has ended: those up to it that have an engine.

    def pushers_up_to(self, name: str) -> set[str]:
        """Return the jobs that have pushed to the run's registry, among one that has ended and all before it."""
        return {each for each in self._engines_up_to(name) if self._board.records[each].images}

    def _engines_up_to(self, name: str) -> set[str]:
        for ended in self._board.ended[len(self._engines) :]:
            own = {ended} if self._jobs[ended].docker_names or self._board.records[ended].images else set()
            self._engines[ended] = own.union(*(self._engines[each] for each in self._jobs[ended].needs))
        return self._engines[name]

    def completed(self, job: Job) -> Job:
        """Return the job as it starts. In a trusted run any job can push to the project's registry, as with kaniko."""
        engines = set[str]().union(*map(self._engines_up_to, job.needs))
        may_push = self._is_trusted and bool(job.needs)
        moved = [name for name, is_own in job.replaceable_images.items() if engines or (is_own and may_push)]
        job = job._replace(moved_images=moved)
        if not job.own_registry or job.unsupported_reason:
            return job
        pushers = set[str]().union(*map(self.pushers_up_to, job.needs))
        earlier = [self._board.records[name] for name in self._board.ended if name in pushers]
        digests = {f"{job.own_registry}/{name}": digest for each in earlier for name, digest in each.pushed.items()}
        named = [job.options["image"], *(each["image"] for each in job.options["services"])]
        pushed = {name: digests[key] for name in named if (key := str(parse_image_name(name))) in digests}
        for name in job.refused_unless_pushed.keys() - pushed.keys():
            return job._replace(unsupported_reason=job.refused_unless_pushed[name])
        return job._replace(
            options={**job.options, **({"trust_image": False} if pushed else {})},
            pushed_images=pushed,
            image_archives=[str(each.images) for each in earlier] if pushed or job.docker_names else [],
        )
