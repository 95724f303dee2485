# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Parses the engine's JSON. A missing or malformed part raises, so that it never passes for an empty answer."""

from __future__ import annotations

import base64
import json
import re
from typing import Any, TypeVar

from ..._base.units import parse_timestamp
from ..resources import objects
from . import podman

T = TypeVar("T")

_ETC_FILES = {"hosts": "HostsPath", "hostname": "HostnamePath", "resolv.conf": "ResolvConfPath"}
_GO_MODE_DIR = 1 << 31
_GO_MODE_SYMLINK = 1 << 27


def require_type(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value


def identifier(value: object) -> str:
    """Return an id or name that is safe in a URL's path, where '../containers/x' would reach another object."""
    if not re.fullmatch(r"[^/.\0][^/\0]*", require_type(value, str)):
        raise ValueError("an object has an impossible id or name")
    return require_type(value, str)


def labels(given: object) -> dict[str, str]:
    return {key: require_type(value, str) for key, value in require_type(given or {}, dict).items()}


def variables(given: list[str] | None) -> dict[str, str]:
    return {name: value for name, _, value in (entry.partition("=") for entry in given or [])}


def containers(reply: Any) -> list[objects.Resource]:
    return [_listed_container(entry) for entry in require_type(reply, list)]


def _listed_container(entry: Any) -> objects.Resource:
    uses = {(objects.VOLUME, mount["Name"]) for mount in entry.get("Mounts") or [] if mount.get("Name")}
    for name, network in ((entry.get("NetworkSettings") or {}).get("Networks") or {}).items():
        uses.add((objects.NETWORK, (network or {}).get("NetworkID") or name))
    # A linked container has further names, of the form /other/alias.
    name = min(entry["Names"] or [entry["Id"]], key=lambda each: each.count("/")).lstrip("/")
    return objects.Resource(
        objects.CONTAINER,
        identifier(entry["Id"]),
        name,
        labels(entry["Labels"]),
        float(entry["Created"]),
        require_type(entry["State"], str),
        frozenset(uses),
        entry.get("Image") or "",
    )


def volumes(reply: Any) -> list[objects.Resource]:
    if reply.get("Warnings"):
        raise ValueError(f"the listing is incomplete: {reply['Warnings']}")
    return [volume(entry) for entry in require_type([] if reply["Volumes"] is None else reply["Volumes"], list)]


def volume(entry: Any) -> objects.Resource:
    name = identifier(entry["Name"])
    created, directory = parse_timestamp(entry.get("CreatedAt")), entry.get("Mountpoint") or ""
    return objects.Resource(objects.VOLUME, name, name, labels(entry.get("Labels")), created, directory=directory)


def networks(reply: Any) -> list[objects.Resource]:
    return [
        objects.Resource(
            objects.NETWORK,
            identifier(each["Id"]),
            each["Name"],
            labels(each.get("Labels")),
            parse_timestamp(each.get("Created")),
        )
        for each in require_type(reply, list)
    ]


def container(reply: Any) -> objects.Container:
    state, config, host = reply["State"], reply["Config"], reply["HostConfig"]
    mounts = [
        objects.Mount(each["Type"], each["Destination"], each.get("Name", ""), each["RW"], each.get("Source", ""))
        for each in reply["Mounts"]
    ]
    mounts += [objects.Mount("tmpfs", path, "", True) for path in host.get("Tmpfs") or {}]
    modes = [host.get(f"{namespace}Mode") or "" for namespace in ("Network", "Pid", "Ipc", "UTS")]
    networks = reply["NetworkSettings"].get("Networks") or {}
    require_type(state["Running"], bool)
    return objects.Container(
        id=identifier(reply["Id"]),
        name=reply["Name"].lstrip("/"),
        labels=labels(config["Labels"]),
        state=require_type(state["Status"], str),
        alive=podman.is_alive(state),
        exit_code=state["ExitCode"],
        out_of_memory=bool(state.get("OOMKilled")),
        image=config.get("Image") or "",
        image_id=reply["Image"].removeprefix("sha256:"),
        user=config.get("User") or "",
        workdir=config.get("WorkingDir") or "/",
        env=variables(config.get("Env")),
        created=parse_timestamp(reply.get("Created")) or 0,
        started=parse_timestamp(state.get("StartedAt")) or 0,
        mounts=mounts,
        volumes_by_name={bind.split(":")[0] for bind in host.get("Binds") or []}
        | {each.get("Source") for each in host.get("Mounts") or []},
        volumes_from=[identifier(each.lstrip("/").split(":")[0]) for each in host.get("VolumesFrom") or []],
        joins={mode.removeprefix("container:") for mode in modes if mode.startswith("container:")},
        networks=frozenset(
            name for name, entry in networks.items() if name != "none" and not podman.is_made_up_network(name, entry)
        ),
        read_only=bool(host.get("ReadonlyRootfs")),
        is_restricted=bool(host.get("CapDrop"))
        and not host.get("Privileged")
        and any(option.startswith("no-new-privileges") for option in host.get("SecurityOpt") or []),
        added_capabilities=frozenset(name.removeprefix("CAP_") for name in host.get("CapAdd") or []),
        has_init=bool(host.get("Init")),
        runtime=host.get("Runtime") or "",
        selinux_level=":".join((reply.get("ProcessLabel") or "").split(":")[3:]),
        memory=host.get("Memory") or 0,
        cpus=(host.get("NanoCpus") or 0) / 1e9 or (host.get("CpuQuota") or 0) / (host.get("CpuPeriod") or 100000),
        pids=host.get("PidsLimit") or 0,
        file_size_limit=next(
            (each["Hard"] for each in host.get("Ulimits") or [] if each["Name"] in ("fsize", "RLIMIT_FSIZE")), None
        ),
        log_file=reply.get("LogPath") or (host.get("LogConfig") or {}).get("Path") or "",
        layer=((reply.get("GraphDriver") or {}).get("Data") or {}).get("UpperDir") or "",
        etc_files={name: reply[key] for name, key in _ETC_FILES.items() if reply.get(key)},
    )


def exec_state(reply: Any) -> objects.ExecState:
    code = require_type(reply["ExitCode"], int) if podman.exec_has_ended(reply) else None
    return objects.ExecState(require_type(reply["Running"], bool), code, bool(reply["Pid"] or reply.get("CanRemove")))


def images(reply: Any) -> list[objects.Resource]:
    """Parse a listing of images. A name is all of the image's tags, and is empty if it has none."""
    return [
        objects.Resource(
            objects.IMAGE,
            identifier(each["Id"].removeprefix("sha256:")),
            " ".join(tag for tag in each["RepoTags"] or [] if tag != "<none>:<none>"),
            labels(each["Labels"]),
            float(each["Created"]),
            image=(each.get("ParentId") or "").removeprefix("sha256:"),
        )
        for each in require_type(reply, list)
    ]


def path_info(header: str, *, tells_targets: bool) -> objects.PathInfo:
    stat = json.loads(base64.b64decode(header, altchars="-_"))
    is_link = stat["mode"] & _GO_MODE_SYMLINK
    target = (require_type(stat["linkTarget"], str) if tells_targets else "") if is_link else None
    size, mtime = require_type(stat["size"], int), parse_timestamp(stat["mtime"])
    return objects.PathInfo(bool(stat["mode"] & _GO_MODE_DIR), target, size, mtime, stat["mode"] & 0o777)


def sizes(reply: Any) -> dict[objects.Key, int]:
    """Parse the engine's disk usage. It gives -1 for a size that it does not know."""
    found = {
        **{(objects.CONTAINER, each["Id"]): each.get("SizeRw") or 0 for each in reply["Containers"] or []},
        **{
            (objects.VOLUME, each["Name"]): (each.get("UsageData") or {}).get("Size", -1)
            for each in reply["Volumes"] or []
        },
        **{(objects.IMAGE, each["Id"].removeprefix("sha256:")): each["Size"] for each in reply["Images"] or []},
    }
    return {key: size for key, size in found.items() if require_type(size, int) >= 0}
