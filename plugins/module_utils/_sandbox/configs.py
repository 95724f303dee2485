# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The configurations with which the engine creates a sandbox's main container and its sidecars."""

from __future__ import annotations

import json
from collections.abc import Mapping

from .._container import lease
from .._container.config import Config, hardened_config, volume_mount, with_role
from .._container.container_spec import HOSTNAME, ContainerSpec, VolumeSpec
from .._resources.labels import USER_NAME_LABEL, LabelKeys
from .._resources.workspace import HOME, REPO
from .blueprint import Blueprint


def main_config(
    blueprint: Blueprint,
    keys: LabelKeys,
    labels: dict[str, str],
    volumes: Mapping[VolumeSpec, str],
    network: str | None,
) -> Config:
    """Return the main container's config. All the sandbox's resources get `labels`. `volumes` has their names."""
    spec, main, base, derived = blueprint.spec, blueprint.spec.main, blueprint.base, blueprint.derived[0]
    settings = {
        "env": sorted(main.env),
        "labels": sorted(spec.labels),
        "runtime": main.runtime,
        "image": main.image,
        "image_id": base.id,
        "writable": main.writable,
        "helpers": {each.role: each.ready._asdict() for each in spec.sidecars},
        "allow": [str(each) for each in spec.allow],
        **blueprint.sidecar_settings,
    }
    user = {"USER": derived.labels[USER_NAME_LABEL]} if USER_NAME_LABEL in derived.labels else {}
    keeper = main._replace(
        image=derived.id,
        command=tuple(lease.keeper_command(keys.expiry(labels) or 0)),
        user=lease.KEEPER_USER,
        env=lease.keeper_env({"HOME": HOME, **user, **spec.shared_env, **main.env}, base.env),
    )
    hosts = [f"{name}:{address}" for name, address in ((HOSTNAME, "127.0.0.1"), *spec.hosts)]
    host: Config = {"Init": True, "NetworkMode": network or "none", "ExtraHosts": hosts}
    if spec.sidecars:  # A sidecar has no capability with which to listen on port 22 or 80.
        host["Sysctls"] = {"net.ipv4.ip_unprivileged_port_start": "0"}
    return {
        **hardened_config(keeper, labels, _mounts(main, keys, labels, volumes), **host),
        "Hostname": HOSTNAME,
        "WorkingDir": REPO,
        "Labels": {**labels, keys.user: main.user, keys.settings: json.dumps(settings)},
    }


def sidecar_config(
    sidecar: ContainerSpec,
    keys: LabelKeys,
    labels: dict[str, str],
    volumes: Mapping[VolumeSpec, str],
    earlier: Mapping[str | None, str],
) -> Config:
    """Return a sidecar's config. `earlier` has the ids of the containers that exist by now, by role."""
    main = f"container:{earlier[None]}"
    host: Config = {"PidMode": main, "NetworkMode": "bridge" if sidecar.on_bridge else main}
    if sidecar.on_bridge or sidecar.shares_ipc_of:
        host["IpcMode"] = f"container:{earlier[sidecar.shares_ipc_of]}" if sidecar.shares_ipc_of else "shareable"
    return hardened_config(
        sidecar, with_role(keys, labels, sidecar.role), _mounts(sidecar, keys, labels, volumes), **host
    )


def _mounts(
    spec: ContainerSpec, keys: LabelKeys, labels: dict[str, str], names: Mapping[VolumeSpec, str]
) -> list[Config]:
    return [
        volume_mount(names[each], each.path, with_role(keys, labels, each.role), copy_image=each.role is not None)
        for each in spec.volumes
    ]
