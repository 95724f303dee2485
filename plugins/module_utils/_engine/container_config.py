# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The configuration with which the engine is asked to create a container."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from .._model import lease
from .._model.labels import USER_NAME_LABEL, LabelKeys
from .._model.resources import Container, Image
from .._model.services import service_name
from .._model.spec import DEFAULT_CPUS, HOSTNAME, ContainerSpec, SandboxSpec, VolumeSpec
from .._model.workspace import HOME, REPO
from .._model.writable import SCRATCH

Config = dict[str, Any]


def main_config(
    spec: SandboxSpec,
    keys: LabelKeys,
    labels: dict[str, str],
    images: tuple[Image, Image],
    volumes: Mapping[VolumeSpec, str],
    network: str | None,
    helper_settings: Mapping[str, object],
) -> Config:
    """`labels` are those that all the sandbox's resources get, and `volumes` has the name of each volume.

    `images` are the one that the user named, and the one derived from it.
    """
    main, (base, derived) = spec.main, images
    settings = {
        "env": sorted(main.env),
        "labels": sorted(spec.labels),
        "runtime": main.runtime,
        "image": main.image,
        "image_id": base.id,
        "writable": main.writable,
        "helpers": {each.role: each.ready._asdict() for each in spec.containers[1:]},
        "allow": [str(each) for each in spec.allow],
        **helper_settings,
    }
    user = {"USER": derived.labels[USER_NAME_LABEL]} if USER_NAME_LABEL in derived.labels else {}
    keeper = main._replace(
        image=derived.id,
        command=tuple(lease.keeper_command(keys.expiry(labels) or 0)),
        user=lease.KEEPER_USER,
        env=lease.keeper_env({"HOME": HOME, **user, **dict(spec.shared_env), **main.env}, base.env),
    )
    hosts = [f"{name}:{address}" for name, address in ((HOSTNAME, "127.0.0.1"), *spec.hosts)]
    host: Config = {"Init": True, "NetworkMode": network or "none", "ExtraHosts": hosts}
    if spec.containers[1:]:  # A helper has no capability with which to listen on port 22 or 80.
        host["Sysctls"] = {"net.ipv4.ip_unprivileged_port_start": "0"}
    return {
        **hardened_config(keeper, labels, _mounts(main, keys, labels, volumes), **host),
        "Hostname": HOSTNAME,
        "WorkingDir": REPO,
        "Labels": {**labels, keys.user: main.user, keys.settings: json.dumps(settings)},
    }


def helper_config(
    helper: ContainerSpec,
    keys: LabelKeys,
    labels: dict[str, str],
    volumes: Mapping[VolumeSpec, str],
    earlier: Mapping[str | None, str],
) -> Config:
    """`earlier` has the ids of the containers that exist by now, by role."""
    main = f"container:{earlier[None]}"
    host: Config = {"PidMode": main, "NetworkMode": "bridge" if helper.on_bridge else main}
    if helper.on_bridge or helper.shares_ipc_of:
        host["IpcMode"] = f"container:{earlier[helper.shares_ipc_of]}" if helper.shares_ipc_of else "shareable"
    if service_name(helper.role) and (quota := keys.disk_limit(labels)):
        host["LogConfig"] = {"Type": "json-file", "Config": {"max-size": str(quota), "max-file": "1"}}
    return hardened_config(helper, with_role(keys, labels, helper.role), _mounts(helper, keys, labels, volumes), **host)


def never_started_config(image_id: str, labels: dict[str, str], **host: object) -> Config:
    """For a container that is only a handle on files. It is never started, and could run nothing if it were."""
    return {
        "Image": image_id,
        "Entrypoint": ["/dev/null"],
        "Labels": labels,
        "HostConfig": {"NetworkMode": "none", "CapDrop": ["ALL"], **host},
    }


def shared_labels(keys: LabelKeys, main: Container) -> dict[str, str]:
    """Those of a main container that its helpers carry too."""
    return {key: value for key, value in main.labels.items() if key not in (keys.user, keys.settings)}


def with_role(keys: LabelKeys, labels: dict[str, str], role: str | None) -> dict[str, str]:
    return {**labels, keys.role: role} if role else labels


def hardened_config(spec: ContainerSpec, labels: dict[str, str], mounts: Sequence[Config], **host: object) -> Config:
    memory, cpus, pids = spec.limits
    scratch = [path for path in SCRATCH if path not in spec.writable]
    return {
        "Image": spec.image,
        "Entrypoint": spec.command[:1],
        "Cmd": spec.command[1:],
        "User": spec.user,
        "WorkingDir": spec.workdir,
        "Env": [f"{name}={value}" for name, value in spec.env.items()],
        "Labels": labels,
        "Healthcheck": {"Test": ["NONE"]},
        "StopSignal": "SIGKILL",  # A stop is at once, and any other exit code means that it ended by itself.
        # Docker waits this long for the exit of a container that it finds dead. With 0 it handles that exit twice,
        # and the second time can put a removed container back in its listing.
        "StopTimeout": 10,
        "HostConfig": {
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "IpcMode": "private",
            "NetworkMode": "none",
            "Memory": memory,
            "MemorySwap": memory,
            "NanoCpus": round((cpus or DEFAULT_CPUS) * 1e9),
            "PidsLimit": pids,
            "Runtime": spec.runtime or "",
            "ShmSize": memory // 2,
            "Tmpfs": dict.fromkeys(scratch, f"rw,exec,nosuid,nodev,mode=1777,size={memory // 2}"),
            "Mounts": list(mounts),
            "LogConfig": {"Type": "json-file"},  # The keeper's output has to be readable, whatever the default.
            **host,
        },
    }


def volume_mount(name: str, path: str, labels: dict[str, str], *, copy_image: bool, read_only: bool = False) -> Config:
    """The labels count only if the volume has vanished by now, and the engine makes it anew."""
    options = {"NoCopy": not copy_image, "Labels": labels}
    return {"Type": "volume", "Source": name, "Target": path, "ReadOnly": read_only, "VolumeOptions": options}


def _mounts(
    spec: ContainerSpec, keys: LabelKeys, labels: dict[str, str], names: Mapping[VolumeSpec, str]
) -> list[Config]:
    return [
        volume_mount(names[each], each.path, with_role(keys, labels, each.role), copy_image=each.role is not None)
        for each in spec.volumes
    ]
