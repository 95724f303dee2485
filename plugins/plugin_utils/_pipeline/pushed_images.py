# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a job gets of the images that earlier jobs have pushed to the run's own registry."""

from __future__ import annotations

from ...module_utils._sandbox.images.names import parse_image_name
from .._gitlab.pipeline import Job
from .board import Board


class PushedImages:
    """A job sees the images of the jobs that it needs, and of those before them."""

    def __init__(self, jobs: dict[str, Job], board: Board) -> None:
        self._jobs = jobs
        self._board = board
        self._pushers: dict[
            str, set[str]
        ] = {}  # For each job that has ended: itself and those before it, if they push.

    def pushers_up_to(self, name: str) -> set[str]:
        """Return the jobs that have pushed an image, among one that has ended and all before it."""
        for ended in self._board.ended[len(self._pushers) :]:
            own = {ended} if self._board.records[ended].images else set()
            self._pushers[ended] = own.union(*(self._pushers[each] for each in self._jobs[ended].needs))
        return self._pushers[name]

    def completed(self, job: Job) -> Job:
        """Return the job as it starts."""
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
