# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Compares a sandbox that exists with its spec, and plans what a create has to do. No env value is shown."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._base.errors import PreconditionFailed
from .._base.text.display import one_line
from .._base.units import format_size
from .._core.resources.labels import TOOLS_LABEL, LabelKeys
from .._core.resources.objects import Container, Image
from .._core.resources.sandboxes import SandboxContainers
from .container import lease
from .container.config import container_path
from .container.container_spec import DOCKER, ROOT_CAPABILITIES, describe_sidecar
from .network.basics import PROXY, PROXY_ROLES, own_part
from .sandbox_spec import SandboxSpec
from .services.service_spec import service_differences, service_settings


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
    """Return what a create must change. `images` maps names to images, or to None if a pull is still due."""
    if existing is None:
        return CreatePlan([Difference("state", "absent", "running")], True)
    main = existing.main
    require_same_quota(spec, keys, main.labels)
    found = differences(spec, keys, main, images[spec.main.image]) + _sidecar_differences(spec, keys, existing, images)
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
    if existing.with_roles(keys, PROXY_ROLES) and not spec.allow:
        in_place.append(Difference("allow", "in force", "cut"))
    wanted = existing.with_roles(keys, [each.role or "" for each in spec.sidecars])
    if main.alive:
        in_place += [
            Difference(each.labels[keys.role], "stopped", "running") for each in wanted if each.state != "running"
        ]
    return CreatePlan(found + in_place, bool(found))


def sidecar_settings(spec: SandboxSpec, images: Mapping[str, Image | None]) -> dict[str, Any]:
    """Return the sidecars' settings that are stored for a later create to compare."""
    ids = {name: _image_id(name, image) for name, image in images.items()}
    proxy_image = next((ids[each.image] for each in spec.sidecars if each.role == PROXY), None)
    docker = {"docker_image": ids[spec.docker.image]} if spec.docker else {}
    return {"services": service_settings(spec.sidecars, ids), "proxy_image": proxy_image, **docker}


def _image_id(name: str, image: Image | None) -> str:
    return image.id[:12] if image else f"a new pull of {name}"


def _sidecar_differences(
    spec: SandboxSpec, keys: LabelKeys, existing: SandboxContainers, images: Mapping[str, Image | None]
) -> list[Difference]:
    stored, wanted = keys.stored_settings(existing.main.labels), sidecar_settings(spec, images)
    missing = missing_sidecars(spec, keys, existing)
    found = []
    if spec.allow:
        from .network.proxy import proxy_differences

        found += proxy_differences(stored, spec.proxy, existing.main.labels.get(keys.instance, ""), missing)
    found += [(describe_sidecar(role), "absent", "present") for role in missing if role not in PROXY_ROLES]
    if not existing.keeper and (existing.main.joins or not all(each.read_only for each in spec.sidecars)):
        found.append(("lease keeper's container", "absent", "present"))
    if "docker_image" in stored and not spec.docker:
        found.append((describe_sidecar(DOCKER), "present", "absent"))
    for option in ("proxy_image", "docker_image"):
        if (old := stored.get(option)) and (new := wanted.get(option)) and old != new:
            found.append((option, old, new))
    found += service_differences(stored.get("services", {}), wanted["services"])
    return [Difference(*each) for each in found]


def missing_sidecars(spec: SandboxSpec, keys: LabelKeys, existing: SandboxContainers) -> list[str]:
    roles = {sidecar.labels[keys.role] for sidecar in existing.sidecars}
    return [each.role for each in spec.sidecars if each.role and each.role not in roles]


def differences(spec: SandboxSpec, keys: LabelKeys, container: Container, image: Image | None) -> list[Difference]:
    """Return the differences that only a new main container can put right."""
    try:
        stored = keys.stored_settings(container.labels)
        env_names, label_names, runtime = set(stored["env"]), set(stored["labels"]), stored["runtime"]
    except (LookupError, TypeError):
        return [Difference("container", "made by hand", "by sandbox_create")]
    main = spec.main.with_user_of(image) if image else spec.main
    base_image = stored.get("image_id", container.image_id)
    pairs = {
        "hardening": ("whole" if _is_hardened(container) else "incomplete", "whole"),
        "read_only": (str(container.read_only).lower(), str(main.read_only).lower()),
        "trust_image": (str(not container.labels.get(TOOLS_LABEL)).lower(), str(spec.trusts_images).lower()),
        "setup": (_script(stored.get("setup")), _script(spec.setup_digest)),
        "image": (base_image[:12], _image_id(main.image, image)),
        "writable": (str(stored.get("writable", [])), str(main.writable)),
        "network": ("bridge" if container.networks else "none", "bridge" if spec.bridge else None),
        "memory": (format_size(container.memory), format_size(main.limits.memory)),
        "cpus": (f"{container.cpus:g}", f"{main.limits.cpus:g}"),
        "pids": (str(container.pids), str(main.limits.pids)),
        "user": (container.labels.get(keys.user, ""), main.user or None),
        # The inspected runtime is compared, since an engine may accept any runtime and then use its own.
        "runtime": (container.runtime if runtime else "the default", main.runtime or "the default"),
    }
    found = [Difference(key, actual, wanted) for key, (actual, wanted) in pairs.items() if wanted not in (None, actual)]
    env = {**container.env, **lease.restored_variables(container.env)}
    for key in sorted(env_names | main.env.keys()):
        actual, wanted = own_part(key, env[key]) if key in env_names & env.keys() else None, main.env.get(key)
        if key == "PATH" and actual != wanted and wanted is not None and image:
            wanted = container_path(main.env, image.env)
        if actual != wanted:
            shown = "unset" if actual is None else "set" if wanted is None else "another value"
            found.append(Difference(f"env {key}", shown, "unset" if wanted is None else "the value given"))
    for key in sorted(label_names | spec.labels.keys()):
        actual, wanted = container.labels.get(key) if key in label_names else None, spec.labels.get(key)
        if actual != wanted:
            found.append(Difference(f"labels {key}", *("unset" if each is None else each for each in (actual, wanted))))
    return found


def _is_hardened(main: Container) -> bool:
    if not main.is_restricted:
        return False
    if main.read_only:
        return bool(main.has_init or main.joins) and main.user == lease.KEEPER_USER and not main.added_capabilities
    return bool(main.joins) and main.added_capabilities <= ROOT_CAPABILITIES.keys()


def _script(digest: str | None) -> str:
    return f"the script {digest[:12]}" if digest else "unset"


def require_same_quota(spec: SandboxSpec, keys: LabelKeys, labels: Mapping[str, str]) -> None:
    if (stored := keys.disk_limit(labels)) != spec.disk:
        actual, wanted = (format_size(each) if each else "unset" for each in (stored, spec.disk))
        raise PreconditionFailed(
            f"Sandbox {spec.name} exists, but its disk is {actual}, not {wanted}. The limit of a workspace cannot be "
            "changed. Fetch what you need, and destroy the sandbox first."
        )
