# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The option `disk`. An engine can only give each volume a quota, so each gets the whole of it."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from .counters import Space
from .errors import PreconditionFailed
from .labels import LabelKeys
from .resources import Image
from .spec import IMAGE_VOLUME, ContainerSpec, SandboxSpec, VolumeSpec
from .units import format_size
from .workspace import WORKSPACE
from .writable import SCRATCH

NEEDS_QUOTAS = (
    "The engine must run as root, with its data directory on XFS that is mounted with pquota. "
    "Leave disk out, or have the role sandbox_host make one for a new engine, with sandbox_host_data_size."
)


def with_image_volumes(main: ContainerSpec, image: Image) -> ContainerSpec:
    """For a VOLUME of the image, the engine would make an anonymous volume, with no quota."""
    paths = set(map(posixpath.normpath, image.volumes)) - {*SCRATCH, *(each.path for each in main.volumes)}
    return main._replace(volumes=(*main.volumes, *(VolumeSpec(path, IMAGE_VOLUME) for path in sorted(paths))))


def require_same_quota(spec: SandboxSpec, keys: LabelKeys, labels: Mapping[str, str]) -> None:
    if (stored := keys.disk_limit(labels)) != spec.disk:
        actual, wanted = (format_size(each) if each else "unset" for each in (stored, spec.disk))
        raise PreconditionFailed(
            f"Sandbox {spec.name} exists, but its disk is {actual}, not {wanted}. An engine cannot change the quota "
            "of a workspace. Fetch what you need, and destroy the sandbox first."
        )


def is_quota(space: Space, limit: int) -> bool:
    """A quota shows as the size of the file system, rounded to a block."""
    return abs(space.size - limit) < space.block_size


def quota_objection(limit: int, spaces: Mapping[str, Space]) -> str | None:
    """`spaces` are those of the sandbox's volumes, as seen from inside."""
    if WORKSPACE not in spaces:
        return "the disk limit could not be read from inside the sandbox. The image needs the program stat."
    for path, space in spaces.items():
        if is_quota(space, limit):
            continue
        if space.size < limit:
            return (
                f"the disk limit ({format_size(limit)}) is larger than the engine's file system "
                f"({format_size(space.size)}), so it would protect nothing. Lower disk."
            )
        return f"the kernel does not enforce the disk limit ({format_size(limit)}) on {path}. {NEEDS_QUOTAS}"
    return None
