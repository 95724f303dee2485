# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Every way in which Podman's Docker-compatible service differs from Docker, as far as it matters here."""

from __future__ import annotations

import re
import resource
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ..._base.errors import Refused
from ..resources.objects import LIVE_STATES

# Podman reads its detach keys out of stdin and then reports exit 0. It has no setting for "none".
DETACH_KEYS = "ctrl-^,ctrl-_,ctrl-],ctrl-^,ctrl-\\,ctrl-_,ctrl-^,ctrl-],ctrl-_,ctrl-\\,ctrl-],ctrl-^"
_SECRETS = "/run/secrets"
_CAP_SYS_RESOURCE = 1 << 24


class EngineTraits(NamedTuple):
    """The ways in which engines differ. Operations ask for a trait, never for a name. The defaults are Docker's."""

    removal_waits_for_stop: bool = False  # A forced removal first waits out the stop grace.
    removal_needs_order: bool = False  # It refuses to remove a container whose namespaces another one shares.
    removal_reads_mount_table: bool = True  # Each running container slows every removal down.
    protects_networks_in_use: bool = True  # It refuses to remove a network that a running container is on.
    filters_by_network: bool = True  # A listing can be narrowed to the containers on some networks.
    shows_anonymous_mounts: bool = True  # An inspect tells an anonymous volume from one that was given by name.
    has_oom_events: bool = True
    honours_no_copy: bool = True  # A new volume takes neither content, mode nor owner from the image.
    keeps_owner_of_empty_volume: bool = True  # Podman 5 gives it to the user of each container that starts with it.
    archive_locks_container: bool = True  # A stop or an inspect waits until a copy or a fetch is over.
    archive_paths_are_patterns: bool = False
    archive_skips_vanished_files: bool = True  # Podman ends the archive at such a file, as if it were whole.
    quota_is_mount_option: bool = False
    serves_dns_in_container: bool = True  # Podman serves it on the network's gateway, which a cut puts out of reach.
    shares_names_with_network: bool = True  # A container that joins a network gets its host name and /etc/hosts.
    writes_resolv_conf_without_network: bool = True
    lists_during_exec_start: bool = True  # A listing or an inspect does not wait for a command to be started.
    tells_remote_manifests: bool = True
    pulls_with_own_logins: bool = False  # It uses those of the user that it runs as, unless a pull names a user.
    has_dockers_security_options: bool = True  # Podman reads a seccomp profile from a file, and ignores MaskedPaths.
    adds_own_ulimits: bool = False
    mounts_host_secrets: bool = False  # On the RHEL family, its mounts.conf gives containers the host's subscription.


DOCKER = EngineTraits()
PODMAN = EngineTraits(*(not default for default in DOCKER))  # Each trait is a difference between the two.


def traits_of(ping_headers: Mapping[str, str]) -> EngineTraits:
    return PODMAN if "Libpod-Api-Version" in ping_headers else DOCKER


def quota_options(traits: EngineTraits, size: int) -> dict[str, str]:
    """Return a volume's options for a quota. Podman accepts Docker's spelling too, but does not enforce it."""
    return {"o": f"size={size}"} if traits.quota_is_mount_option else {"size": str(size)}


def is_name_conflict(error: Refused) -> bool:
    """Whether the container's name is taken. Podman answers 500 where Docker answers 409."""
    return error.op == "create-container" and (error.code == 409 or "already in use" in error.message)


def lost_race_for_volume(error: Refused) -> bool:
    """Whether Podman refused to create a volume because another call was creating it at the same moment."""
    return "volume already exists" in error.message


def exec_has_ended(reply: Any) -> bool:
    """Whether the exec has ended. Podman reports exit code 0 all along, and sets CanRemove only at the end."""
    code = reply["ExitCode"]
    return not reply["Running"] and code is not None and bool(code or reply["Pid"] or reply.get("CanRemove"))


def is_alive(state: Any) -> bool:
    """Whether the container has processes. Podman 5.6 and later say `Running: false` after a failed stop."""
    return bool(state["Running"]) or state["Status"] in LIVE_STATES


def is_made_up_network(name: str, entry: Any) -> bool:
    """Whether this is the default network that Podman shows for a stopped container that has none."""
    return name == "bridge" and entry.get("NetworkID") == "bridge" and not entry.get("EndpointID")


def literal_pattern(path: str) -> str:
    """Escape a path for Podman. No escape works for an asterisk, so it becomes a class that excludes all else."""
    return re.sub(r"[\[?\\]", r"\\\g<0>", path).replace("*", "[^\x01-)+-\U0010ffff]")


def lstat_pattern(path: str) -> str:
    """Turn a path into a pattern. In a stopped container, Podman follows a link unless a pattern matched it."""
    parts = re.fullmatch(r"(.*)([^/*\udc80-\udcff])([^/]*)", path, re.DOTALL)
    if not parts or path.count("/") < 2:
        return literal_pattern(path)
    return f"{literal_pattern(parts[1])}[\\{parts[2]}]{literal_pattern(parts[3])}"


def without_host_secrets(config: dict[str, Any]) -> dict[str, Any]:
    """Add a tmpfs at /run/secrets. Podman mounts the host's secrets unless a mount has exactly that path."""
    host = config["HostConfig"]
    if any(mount["Target"] == _SECRETS for mount in host.get("Mounts", [])):
        return config
    tmpfs = host.get("Tmpfs", {})
    options = tmpfs.get("/run", "rw,nosuid,nodev,mode=1777")
    return {**config, "HostConfig": {**host, "Tmpfs": {_SECRETS: options, **tmpfs}}}


def with_no_copy_binds(config: dict[str, Any]) -> dict[str, Any]:
    """Turn NoCopy mounts into binds. Podman ignores NoCopy in a mount, but honours `nocopy` in a bind."""
    mounts = config["HostConfig"].get("Mounts", [])
    empty = [mount for mount in mounts if mount.get("VolumeOptions", {}).get("NoCopy")]
    host = {
        "Mounts": [mount for mount in mounts if mount not in empty],
        "Binds": [f"{each['Source']}:{each['Target']}:nocopy{',ro' if each['ReadOnly'] else ''}" for each in empty],
    }
    return {**config, "HostConfig": {**config["HostConfig"], **host}}


def with_attainable_limits(config: dict[str, Any]) -> dict[str, Any]:
    """Name this process's own limits on files and processes, where not even root may raise them, as in a container.

    Given any ulimit, Podman 4 asks for a million of both unless told otherwise, and the container then cannot start.
    """
    given = config["HostConfig"].get("Ulimits")
    if not given or _root_may_raise_limits():
        return config
    own = {
        "nofile": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        "nproc": resource.getrlimit(resource.RLIMIT_NPROC)[1],
    }
    more = [{"Name": name, "Soft": hard, "Hard": hard} for name, hard in own.items() if hard != resource.RLIM_INFINITY]
    return {**config, "HostConfig": {**config["HostConfig"], "Ulimits": given + more}}


def _root_may_raise_limits() -> bool:
    with suppress(OSError), open("/proc/self/status") as status:
        return all(int(line.split()[1], 16) & _CAP_SYS_RESOURCE for line in status if line.startswith("CapBnd:"))
    return True
