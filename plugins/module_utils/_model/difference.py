# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Compares a sandbox that exists with its spec, and plans what a create has to do. No env value is shown."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._text.display import one_line
from . import lease, proxy
from .disk import require_same_quota
from .errors import PreconditionFailed
from .labels import LabelKeys
from .resources import Container, Image
from .sandbox import SandboxContainers
from .services import compared_settings, describe_helper, service_name
from .spec import SandboxSpec
from .units import format_size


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
    spec: SandboxSpec,
    keys: LabelKeys,
    existing: SandboxContainers | None,
    images: Mapping[str, Image | None],
    recreate: bool,
) -> CreatePlan:
    """`images` has each container's image by its name, or None for one that is yet to be pulled."""
    if existing is None:
        return CreatePlan([Difference("state", "absent", "running")], True)
    main = existing.main
    require_same_quota(spec, keys, main.labels)
    found = differences(spec, keys, main, images[spec.main.image]) + _helper_differences(spec, keys, existing, images)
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
    if existing.with_roles(keys, proxy.ROLES) and not spec.allow:
        in_place.append(Difference("allow", "in force", "cut"))
    lasting = existing.with_roles(keys, [each.role or "" for each in spec.containers])
    if main.alive:
        in_place += [
            Difference(each.labels[keys.role], "stopped", "running") for each in lasting if each.state != "running"
        ]
    return CreatePlan(found + in_place, bool(found))


def helper_settings(spec: SandboxSpec, images: Mapping[str, Image | None]) -> dict[str, object]:
    """What is stored of the helpers, for a later create to compare."""
    return {"services": _service_settings(spec, images), "proxy_image": _proxy_image(spec, images)}


def _proxy_image(spec: SandboxSpec, images: Mapping[str, Image | None]) -> str | None:
    for name in (each.image for each in spec.containers if each.role == proxy.PROXY):
        return image.id[:12] if (image := images[name]) else f"a new pull of {name}"
    return None


def _service_settings(spec: SandboxSpec, images: Mapping[str, Image | None]) -> dict[str, dict[str, str]]:
    named = ((service_name(each.role), each) for each in spec.containers)
    return {name: compared_settings(each, images[each.image]) for name, each in named if name}


def _helper_differences(
    spec: SandboxSpec, keys: LabelKeys, existing: SandboxContainers, images: Mapping[str, Image | None]
) -> list[Difference]:
    stored, missing = keys.stored_settings(existing.main.labels), missing_helpers(spec, keys, existing)
    allow, wanted_allow = ", ".join(stored.get("allow", [])), ", ".join(map(str, spec.allow))
    allow = "cut" if allow and set(missing) & set(proxy.ROLES) else allow or "unset"
    found = [Difference("allow", allow, wanted_allow)] if spec.allow and allow != wanted_allow else []
    found += [
        Difference(describe_helper(role or ""), "absent", "present") for role in missing if role not in proxy.ROLES
    ]
    old_proxy, new_proxy = stored.get("proxy_image"), _proxy_image(spec, images)
    if old_proxy and new_proxy and old_proxy != new_proxy:
        found.append(Difference("proxy_image", old_proxy, new_proxy))
    wanted = _service_settings(spec, images)
    for name, settings in stored.get("services", {}).items():
        if name not in wanted:
            found.append(Difference(f"service {name}", "present", "absent"))
        for key, value in wanted.get(name, {}).items():
            if (actual := settings.get(key, value)) != value:
                shown = ("another value", "the value given") if value.startswith("#") else (actual, value)
                found.append(Difference(f"service {name}'s {key}", *shown))
    return found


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
