# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a job gets of the images that earlier jobs have pushed to the run's own registry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...module_utils._sandbox.images.names import parse_image_name
from .._gitlab.pipeline import Job
from .record import JobRecord


def with_pushed_images(job: Job, jobs: Sequence[Job], records: Mapping[str, JobRecord]) -> Job:
    """Return the job as it starts. It sees the images of the jobs that it needs, and of those before them."""
    if not job.own_registry:
        return job
    needed = set(job.needs)
    for each in (each for each in reversed(jobs) if each.name in needed):
        needed.update(each.needs)
    earlier = [records[each.name] for each in jobs if each.name in needed and records[each.name].images]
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
