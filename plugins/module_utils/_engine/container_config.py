# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The configuration with which the engine is asked to create a container."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .._model import lease
from .._model.labels import LabelKeys
from .._model.resources import Container, Image
from .._model.spec import DEFAULT_CPUS, ContainerSpec, SandboxSpec, VolumeSpec
from .._model.workspace import HOME, REPO

Config = dict[str, Any]


def main_config(
    spec: SandboxSpec,
    keys: LabelKeys,
    labels: dict[str, str],
    image: Image,
    volumes: Mapping[VolumeSpec, str],
    network: str | None,
) -> Config:
    """`labels` are those that all the sandbox's resources get, and `volumes` has the name of each volume."""
    main = spec.main
    settings = {"env": sorted(main.env), "labels": sorted(spec.labels), "runtime": main.runtime}
    keeper = main._replace(
        command=tuple(lease.keeper_command(keys.expiry(labels) or 0)),
        user=lease.KEEPER_USER,
        env=lease.keeper_env({"HOME": HOME, **main.env}, image.env),
    )
    config = _hardened(keeper, keys, labels, volumes, Init=True, NetworkMode=network or "none")
    return {
        **config,
        "WorkingDir": REPO,
        "Labels": {**labels, keys.user: main.user, keys.settings: json.dumps(settings)},
    }


def helper_config(
    helper: ContainerSpec, keys: LabelKeys, labels: dict[str, str], volumes: Mapping[VolumeSpec, str], main_id: str
) -> Config:
    joined = f"container:{main_id}"
    return _hardened(helper, keys, labels, volumes, NetworkMode=joined, PidMode=joined)


def transfer_config(keys: LabelKeys, main: Container) -> Config:
    """A second handle on the main container's files. It is never started, and could run nothing if it were."""
    labels = {key: value for key, value in main.labels.items() if key not in (keys.user, keys.settings)}
    return {
        "Image": main.image_id,
        "Entrypoint": ["/dev/null"],
        "User": lease.KEEPER_USER,
        "Labels": with_role(keys, labels, "transfer"),
        "HostConfig": {"VolumesFrom": [main.id], "ReadonlyRootfs": True, "NetworkMode": "none", "CapDrop": ["ALL"]},
    }


def with_role(keys: LabelKeys, labels: dict[str, str], role: str | None) -> dict[str, str]:
    return {**labels, keys.role: role} if role else labels


def _hardened(
    spec: ContainerSpec, keys: LabelKeys, labels: dict[str, str], volumes: Mapping[VolumeSpec, str], **host: object
) -> Config:
    memory, cpus, pids = spec.limits
    return {
        "Image": spec.image,
        "Entrypoint": spec.command[:1],
        "Cmd": spec.command[1:],
        "User": spec.user,
        "Env": [f"{name}={value}" for name, value in spec.env.items()],
        "Labels": with_role(keys, labels, spec.role),
        "Healthcheck": {"Test": ["NONE"]},
        "StopTimeout": 0,
        "HostConfig": {
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "IpcMode": "private",
            "Memory": memory,
            "MemorySwap": memory,
            "NanoCpus": round((cpus or DEFAULT_CPUS) * 1e9),
            "PidsLimit": pids,
            "Runtime": spec.runtime or "",
            "Tmpfs": {"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={memory // 2}"},
            "Mounts": [_mount(each, volumes[each], with_role(keys, labels, each.role)) for each in spec.volumes],
            "LogConfig": {"Type": "json-file"},  # The keeper's output has to be readable, whatever the default.
            **host,
        },
    }


def _mount(volume: VolumeSpec, name: str, labels: dict[str, str]) -> Config:
    # The labels count only if the volume has vanished by now, and the engine makes it anew.
    options = {"NoCopy": volume.role is None, "Labels": labels}
    return {"Type": "volume", "Source": name, "Target": volume.path, "VolumeOptions": options}
