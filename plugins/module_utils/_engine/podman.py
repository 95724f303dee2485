# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Every way in which Podman's Docker-compatible service differs from Docker, as far as it matters here."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._model.errors import Refused
from .._model.resources import LIVE_STATES

# Podman reads its detach keys out of stdin and then reports exit 0. It has no setting for "none".
DETACH_KEYS = "ctrl-^,ctrl-_,ctrl-],ctrl-^,ctrl-\\,ctrl-_,ctrl-^,ctrl-],ctrl-_,ctrl-\\,ctrl-],ctrl-^"


class EngineTraits(NamedTuple):
    """Operations ask for a trait, never for the engine's name. The defaults are Docker's."""

    removal_waits_for_stop: bool = False  # A forced removal first waits out the stop grace.
    removal_needs_order: bool = False  # It refuses to remove a container whose namespaces another one shares.
    removal_reads_mount_table: bool = True  # So each running container slows every removal down.
    protects_networks_in_use: bool = True  # It refuses to remove a network that a running container is on.
    filters_by_network: bool = True  # A listing can be narrowed to the containers on some networks.
    shows_anonymous_mounts: bool = True  # An inspect tells an anonymous volume from one that was given by name.
    has_oom_events: bool = True
    honours_no_copy: bool = True  # A new volume takes neither content, mode nor owner from the image.
    archive_locks_container: bool = True  # A stop or an inspect waits until a copy or a fetch is over.
    archive_paths_are_patterns: bool = False
    archive_skips_vanished_files: bool = True  # Where the other kind ends the archive there, as if it were whole.
    quota_is_mount_option: bool = False


DOCKER = EngineTraits()
PODMAN = EngineTraits(
    removal_waits_for_stop=True,
    removal_needs_order=True,
    removal_reads_mount_table=False,
    protects_networks_in_use=False,
    filters_by_network=False,
    shows_anonymous_mounts=False,
    has_oom_events=False,
    honours_no_copy=False,
    archive_locks_container=False,
    archive_paths_are_patterns=True,
    archive_skips_vanished_files=False,
    quota_is_mount_option=True,
)


def traits_of(ping_headers: Mapping[str, str]) -> EngineTraits:
    return PODMAN if "Libpod-Api-Version" in ping_headers else DOCKER


def quota_options(traits: EngineTraits, size: int) -> dict[str, str]:
    """Podman accepts Docker's spelling too, on any file system, and then does not enforce it."""
    return {"o": f"size={size}"} if traits.quota_is_mount_option else {"size": str(size)}


def is_name_conflict(error: Refused) -> bool:
    """Podman answers 500 where Docker answers 409."""
    return error.op == "create-container" and (error.code == 409 or "already in use" in error.message)


def lost_race_for_volume(error: Refused) -> bool:
    """Podman returns a volume that exists, but refuses when another call makes it at the same moment."""
    return "volume already exists" in error.message


def exec_has_ended(reply: Any) -> bool:
    """Podman reports exit code 0 before the start and during the run too. It sets CanRemove at the end."""
    code = reply["ExitCode"]
    return not reply["Running"] and code is not None and bool(code or reply["Pid"] or reply.get("CanRemove"))


def is_alive(state: Any) -> bool:
    """From 5.6 on, Podman says `Running: false` of a container that it has failed to stop."""
    return bool(state["Running"]) or state["Status"] in LIVE_STATES


def is_made_up_network(name: str, entry: Any) -> bool:
    """For a stopped container with no network left, Podman shows the default one."""
    return name == "bridge" and entry.get("NetworkID") == "bridge" and not entry.get("EndpointID")


def literal_pattern(path: str) -> str:
    """Podman finds no path with an asterisk in it, however that is escaped. So it is spelt as "none of the others"."""
    return re.sub(r"[\[?\\]", r"\\\g<0>", path).replace("*", "[^\x01-)+-\U0010ffff]")


def lstat_pattern(path: str) -> str:
    """In a stopped container Podman follows a link that is named outright, but not one that a pattern matches."""
    parts = re.fullmatch(r"(.*)([^/*\udc80-\udcff])([^/]*)", path, re.DOTALL)
    if not parts or path.count("/") < 2:
        return literal_pattern(path)
    return f"{literal_pattern(parts[1])}[\\{parts[2]}]{literal_pattern(parts[3])}"


def with_no_copy_binds(config: dict[str, Any]) -> dict[str, Any]:
    """Podman ignores NoCopy in a mount, but knows the older spelling."""
    mounts = config["HostConfig"].get("Mounts", [])
    empty = [mount for mount in mounts if mount["VolumeOptions"]["NoCopy"]]
    host = {
        "Mounts": [mount for mount in mounts if mount not in empty],
        "Binds": [f"{each['Source']}:{each['Target']}:nocopy{',ro' if each['ReadOnly'] else ''}" for each in empty],
    }
    return {**config, "HostConfig": {**config["HostConfig"], **host}}
