# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a sandbox is to be like, and the container's configuration that makes it so."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from . import lease
from .labels import Labels
from .objects import Image
from .scalars import assignments
from .workspace import HOME, REPO, WORK

DEFAULT_CPUS = 2


class Blueprint(NamedTuple):
    name: str
    image: str
    pull: str
    ttl: float
    bridge: bool
    memory: int
    cpus: float | None  # None stands for DEFAULT_CPUS, or all that the host has.
    pids: int
    user: str
    env: dict[str, str]
    labels: dict[str, str]
    runtime: str | None


def container_name(labels: Labels, name: str) -> str:
    """The same for every create of one sandbox, so that the engine lets only one of them have it."""
    return f"{labels.prefix.replace('/', '-')}_{name}"


def volume_name(labels: Labels, name: str) -> str:
    """The ending keeps one name from being the start of another, which Podman would take for a match."""
    return f"{container_name(labels, name)}_workspace"


def container_config(
    plan: Blueprint, labels: Labels, marks: dict[str, str], image: Image, volume: str, network: str | None
) -> dict[str, Any]:
    """`marks` are the labels that all the sandbox's objects get."""
    settings = {"env": sorted(plan.env), "labels": sorted(plan.labels), "runtime": plan.runtime}
    entrypoint, *arguments = lease.keeper_command(labels.lease(marks) or 0)
    return {
        "Image": plan.image,
        "Entrypoint": [entrypoint],
        "Cmd": arguments,
        "User": f"{lease.KEEPER_UID}:{lease.KEEPER_UID}",
        "Env": assignments(lease.keeper_env({"HOME": HOME, **plan.env}, image.env)),
        "WorkingDir": REPO,
        "Labels": {**marks, labels.user: plan.user, labels.settings: json.dumps(settings)},
        "Healthcheck": {"Test": ["NONE"]},
        "StopTimeout": 0,
        "HostConfig": {
            "Init": True,
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "IpcMode": "private",
            "NetworkMode": network or "none",
            "Memory": plan.memory,
            "MemorySwap": plan.memory,
            "NanoCpus": round((plan.cpus or DEFAULT_CPUS) * 1e9),
            "PidsLimit": plan.pids,
            "Runtime": plan.runtime or "",
            "Tmpfs": {"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={plan.memory // 2}"},
            # The labels count only if the volume has vanished by now, and the engine makes it anew.
            "Mounts": [
                {"Type": "volume", "Source": volume, "Target": WORK, "VolumeOptions": {"NoCopy": True, "Labels": marks}}
            ],
            "LogConfig": {"Type": "json-file"},  # The keeper's one line has to be readable, whatever the default.
        },
    }
