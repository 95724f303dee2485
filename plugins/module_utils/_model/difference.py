# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Compares a sandbox that exists with its spec, and plans what a create has to do. No env value is shown."""

from __future__ import annotations

from typing import NamedTuple

from .._text.display import one_line
from . import lease
from .errors import PreconditionFailed
from .labels import LabelKeys
from .message import describe_all
from .resources import VOLUME, Container, Image
from .sandbox import Sandbox, SandboxContainers
from .spec import SandboxSpec, workspace_name
from .units import format_size
from .workspace import WORKSPACE


class Difference(NamedTuple):
    setting: str
    actual: str
    wanted: str

    def __str__(self) -> str:
        return one_line(f"{self.setting} is {self.actual}, not {self.wanted}")


class CreatePlan(NamedTuple):
    changes: list[Difference]
    new_containers: bool

    def diff(self) -> dict[str, str]:
        return {
            "before": "".join(one_line(f"{each.setting}: {each.actual}") + "\n" for each in self.changes),
            "after": "".join(one_line(f"{each.setting}: {each.wanted}") + "\n" for each in self.changes),
        }


def plan_create(
    spec: SandboxSpec, keys: LabelKeys, existing: SandboxContainers | None, image: Image | None, recreate: bool
) -> CreatePlan:
    if existing is None:
        return CreatePlan([Difference("state", "absent", "running")], True)
    main = existing.main
    found = differences(spec, keys, main, image)
    found += [Difference(f"helper {role}", "absent", "present") for role in missing_helpers(spec, keys, existing)]
    if lease.has_expired(keys.expiry(main.labels)):
        found.append(Difference("lease", "expired", "current"))
    if found and not recreate:
        advice = "With recreate: true, its container is replaced and its workspace kept."
        raise PreconditionFailed(f"Sandbox {spec.name} exists, but its {'; '.join(map(str, found[:25]))}. {advice}")
    if not found and main.state == "paused":
        raise PreconditionFailed(f"Sandbox {spec.name} is paused. Unpause it, or destroy it.")
    in_place = [] if main.alive else [Difference("state", "stopped", "running")]
    if main.networks and not spec.bridge:
        in_place.append(Difference("network", "bridge", "none"))
    return CreatePlan(found + in_place, bool(found))


def missing_helpers(spec: SandboxSpec, keys: LabelKeys, existing: SandboxContainers) -> list[str | None]:
    roles = {helper.labels[keys.role] for helper in existing.helpers}
    return [each.role for each in spec.containers[1:] if each.role not in roles]


def differences(spec: SandboxSpec, keys: LabelKeys, container: Container, image: Image | None) -> list[Difference]:
    """What only a new main container could put right."""
    try:
        stored = keys.stored_settings(container.labels)
        env_names, label_names, runtime = set(stored["env"]), set(stored["labels"]), stored["runtime"]
    except (LookupError, TypeError):
        return [Difference("container", "made by hand", "by sandbox_create")]
    main = spec.main
    hardened = container.hardened and container.user == lease.KEEPER_USER
    base_image = stored.get("image_id", container.image_id)
    pairs = {
        "hardening": ("whole" if hardened else "incomplete", "whole"),
        "image": (base_image[:12], image.id[:12] if image else f"a new pull of {main.image}"),
        "writable": (str(stored.get("writable", [])), str(main.writable)),
        "network": ("bridge" if container.networks else "none", "bridge" if spec.bridge else None),
        "memory": (format_size(container.memory), format_size(main.limits.memory)),
        "cpus": (f"{container.cpus:g}", f"{main.limits.cpus:g}"),
        "pids": (str(container.pids), str(main.limits.pids)),
        "user": (container.labels.get(keys.user, ""), main.user),
        # The engine's word counts, as an engine may take any runtime and then use its own.
        "runtime": (container.runtime if runtime else "the default", main.runtime or "the default"),
    }
    found = [Difference(key, actual, wanted) for key, (actual, wanted) in pairs.items() if wanted not in (None, actual)]
    env = {**container.env, **lease.held_back(container.env)}
    for key in sorted(env_names | main.env.keys()):
        actual, wanted = env.get(key) if key in env_names else None, main.env.get(key)
        if actual != wanted:
            shown = "unset" if actual is None else "set" if wanted is None else "another value"
            found.append(Difference(f"env {key}", shown, "unset" if wanted is None else "the value given"))
    for key in sorted(label_names | spec.labels.keys()):
        actual, wanted = container.labels.get(key) if key in label_names else None, spec.labels.get(key)
        if actual != wanted:
            found.append(Difference(f"labels {key}", *("unset" if each is None else each for each in (actual, wanted))))
    return found


def workspace_to_reuse(name: str, sandbox: Sandbox, old: SandboxContainers | None) -> str | None:
    """The name of the volume that a new container is to get, if the sandbox has one already."""
    volumes = [volume for volume in sandbox.of_kind(VOLUME) if not sandbox.keys.is_helper(volume.labels)]
    names = [volume.name for volume in volumes]
    if old:
        for mount in old.main.mounts:
            if mount.path == WORKSPACE and mount.name in names:
                return mount.name
        raise PreconditionFailed(
            f"Sandbox {name} has no labelled volume on {WORKSPACE} to keep. To start afresh, destroy it first."
        )
    if (usual := workspace_name(sandbox.keys, name)) in names:
        return usual
    if len(names) > 1:
        raise PreconditionFailed(f"It is not clear which of these is the workspace of {name}: {describe_all(volumes)}.")
    return names[0] if names else None
