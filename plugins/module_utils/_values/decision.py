# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Compares a sandbox that exists with its blueprint, and decides what a create has to do. No env value is shown."""

from __future__ import annotations

import json
from typing import NamedTuple

from . import lease
from .blueprint import DEFAULT_CPUS, Blueprint, volume_name
from .errors import Unfit
from .labels import Labels, Sandbox
from .message import describe_all
from .objects import VOLUME, Container, Image
from .text import one_line
from .units import show_size
from .workspace import WORK


class Difference(NamedTuple):
    setting: str
    now: str
    wanted: str

    def __str__(self) -> str:
        return one_line(f"{self.setting} is {self.now}, not {self.wanted}")


class Decision(NamedTuple):
    changes: list[Difference]
    new_container: bool

    def diff(self) -> dict[str, str]:
        return {
            "before": "".join(one_line(f"{each.setting}: {each.now}") + "\n" for each in self.changes),
            "after": "".join(one_line(f"{each.setting}: {each.wanted}") + "\n" for each in self.changes),
        }


def decide(
    plan: Blueprint, labels: Labels, container: Container | None, image: Image | None, recreate: bool
) -> Decision:
    if container is None:
        return Decision([Difference("state", "absent", "running")], True)
    found = differences(plan, labels, container, image)
    if lease.is_over(labels.lease(container.labels)):
        found.append(Difference("lease", "expired", "current"))
    if found and not recreate:
        advice = "With recreate: true, its container is replaced and its workspace kept."
        raise Unfit(f"Sandbox {plan.name} exists, but its {'; '.join(map(str, found[:25]))}. {advice}")
    if not found and container.state == "paused":
        raise Unfit(f"Sandbox {plan.name} is paused. Unpause it, or destroy it.")
    in_place = [] if container.alive else [Difference("state", "stopped", "running")]
    if container.networks and not plan.bridge:
        in_place.append(Difference("network", "bridge", "none"))
    return Decision(found + in_place, bool(found))


def differences(plan: Blueprint, labels: Labels, container: Container, image: Image | None) -> list[Difference]:
    """What only a new container could put right."""
    try:
        stored = json.loads(container.labels[labels.settings])
        env_names, label_names, runtime = set(stored["env"]), set(stored["labels"]), stored["runtime"]
    except (ValueError, LookupError, TypeError):
        return [Difference("container", "made by hand", "by sandbox_create")]
    hardened = container.hardened and container.user.partition(":")[0] == str(lease.KEEPER_UID)
    pairs = {
        "hardening": ("whole" if hardened else "incomplete", "whole"),
        "image": (container.image_id[:12], image.id[:12] if image else f"a new pull of {plan.image}"),
        "network": ("bridge" if container.networks else "none", "bridge" if plan.bridge else None),
        "memory": (show_size(container.memory), show_size(plan.memory)),
        "cpus": (f"{container.cpus:g}", f"{plan.cpus or DEFAULT_CPUS:g}"),
        "pids": (str(container.pids), str(plan.pids)),
        "user": (container.labels.get(labels.user, ""), plan.user),
        # The engine's word counts: Podman takes any runtime, and then uses its own.
        "runtime": (container.runtime if runtime else "the default", plan.runtime or "the default"),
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
            found.append(Difference(f"labels {key}", *("unset" if each is None else each for each in (now, wanted))))
    return found


def workspace_to_reuse(plan: Blueprint, sandbox: Sandbox, old: Container | None) -> str | None:
    """The name of the volume that a new container is to get, if the sandbox has one already."""
    volumes = sandbox.of(VOLUME)
    names = [volume.name for volume in volumes]
    if old:
        for mount in old.mounts:
            if mount.path == WORK and mount.name in names:
                return mount.name
        raise Unfit(f"Sandbox {plan.name} has no labelled volume on {WORK} to keep. To start afresh, destroy it first.")
    if (usual := volume_name(sandbox.labels, plan.name)) in names:
        return usual
    if len(names) > 1:
        raise Unfit(f"It is not clear which of these is the workspace of {plan.name}: {describe_all(volumes)}.")
    return names[0] if names else None
