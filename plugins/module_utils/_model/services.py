# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Services: helpers that run an image's own entry point, and that the build reaches by name."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence

from .errors import PreconditionFailed
from .resources import Image
from .spec import ContainerSpec, VolumeSpec
from .units import format_size

ROLE_PREFIX = "service-"


def service_name(role: str | None) -> str | None:
    return role.removeprefix(ROLE_PREFIX) if role and role.startswith(ROLE_PREFIX) else None


def describe_helper(role: str) -> str:
    return f"service {name}" if (name := service_name(role)) else role


def compared_settings(service: ContainerSpec, image: Image | None) -> dict[str, str]:
    """What makes it the same service. Its env and its command may hold a password, so only their digests are kept."""

    def digest(value: object) -> str:
        return f"#{hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()}"

    return {
        "image": image.id[:12] if image else f"a new pull of {service.image}",
        "env": digest(service.env),
        "command": digest(service.command),
        "ready": digest(service.ready.argv),
        "user": service.user or "the default",
        "writable": str(service.writable),
        "memory": format_size(service.limits.memory),
        "cpus": f"{service.limits.cpus:g}",
        "pids": str(service.limits.pids),
    }


def completed(service: ContainerSpec, base: Image, derived: Image, user: str, own_workdir: bool) -> ContainerSpec:
    """With what its image says. /run is a volume, as a tmpfs would hide the directories that the image has there."""
    command = (*base.entrypoint, *(service.command or base.command))
    if not command:
        raise PreconditionFailed(f"The {describe_helper(service.role or '')} needs a command: its image has none.")
    paths = {*service.writable, *base.volumes, "/run", *([base.workdir] if own_workdir else [])}
    return service._replace(
        image=derived.id,
        user=user,
        command=command,
        workdir=base.workdir,
        volumes=tuple(VolumeSpec(path, service.role) for path in sorted(paths)),
        ready=service.ready._replace(ports=(base.ports,) if base.ports and not service.ready.argv else ()),
    )


def refuse_shared_ports(helpers: Sequence[ContainerSpec], images: Mapping[str, Image]) -> None:
    """One's port would pass for the other's being ready."""
    owners: dict[int, str] = {}
    for helper in helpers:
        for port in _ports(helper, images[helper.image]):
            if (other := owners.setdefault(port, helper.role or "")) != helper.role:
                raise PreconditionFailed(
                    f"The {describe_helper(other)} and the {describe_helper(helper.role or '')} both use port {port}, "
                    "and they share a network namespace. Move a service to another port, with its command or a "
                    "variable such as PGPORT, and give it a ready command."
                )


def _ports(helper: ContainerSpec, image: Image) -> set[int]:
    """Those that it listens on, as far as its settings tell."""
    if not service_name(helper.role):
        return {port for group in helper.ready.ports for port in group}
    may_have_moved = helper.command or any("PORT" in name.upper() for name in helper.env)
    return set() if may_have_moved and helper.ready.argv else set(image.ports)
