# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a sandbox is to be like, as a container's configuration and as a comparison with one that exists."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from . import lease
from .labels import Labels
from .objects import Container, Image
from .scalars import assignments
from .text import one_line
from .units import show_size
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


class Difference(NamedTuple):
    setting: str
    now: str
    wanted: str

    def __str__(self) -> str:
        return one_line(f"{self.setting} is {self.now}, not {self.wanted}")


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


def differences(plan: Blueprint, labels: Labels, container: Container, image: Image | None) -> list[Difference]:
    """No value from env appears in the result."""
    try:
        stored = json.loads(container.labels[labels.settings])
        env_names, label_names, runtime = set(stored["env"]), set(stored["labels"]), stored["runtime"]
    except (ValueError, LookupError, TypeError):
        return [Difference("its container", "made by hand", "by sandbox_create")]
    pairs = {
        "image": (container.image_id[:12], image.id[:12] if image else f"a new pull of {plan.image}"),
        "network": ("bridge" if container.networks else "none", "bridge" if plan.bridge else None),
        "memory": (show_size(container.memory), show_size(plan.memory)),
        "cpus": (f"{container.cpus:g}", f"{plan.cpus or DEFAULT_CPUS:g}"),
        "pids": (str(container.pids), str(plan.pids)),
        "user": (container.labels.get(labels.user, ""), plan.user),
        "runtime": (runtime or "the default", plan.runtime or "the default"),
    }
    found = [Difference(setting, now, wanted) for setting, (now, wanted) in pairs.items() if wanted not in (None, now)]
    env = {**container.env, **lease.held_back(container.env)}
    for key in sorted(env_names | plan.env.keys()):
        now, wanted = env.get(key) if key in env_names else None, plan.env.get(key)
        if now != wanted:
            shown = "unset" if now is None else "set" if wanted is None else "another value"
            found.append(Difference(f"env {key}", shown, "unset" if wanted is None else "the value given"))
    for key in sorted(label_names | plan.labels.keys()):
        now, wanted = container.labels.get(key) if key in label_names else None, plan.labels.get(key)
        if now != wanted:
            found.append(
                Difference(f"labels {key}", "unset" if now is None else now, "unset" if wanted is None else wanted)
            )
    return found
