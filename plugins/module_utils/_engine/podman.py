# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Every way in which Podman's Docker-compatible service differs from Docker, as far as it matters here."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._model.errors import Refused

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


DOCKER = EngineTraits()
PODMAN = EngineTraits(
    removal_waits_for_stop=True,
    removal_needs_order=True,
    removal_reads_mount_table=False,
    protects_networks_in_use=False,
    filters_by_network=False,
    shows_anonymous_mounts=False,
    has_oom_events=False,
)


def traits_of(version_reply: Any) -> EngineTraits:
    return PODMAN if any("podman" in part["Name"].lower() for part in version_reply.get("Components") or []) else DOCKER


def is_name_conflict(error: Refused) -> bool:
    """Podman answers 500 where Docker answers 409."""
    return error.op == "create-container" and (error.code == 409 or "already in use" in error.message)


def exec_has_ended(reply: Any) -> bool:
    """Podman reports exit code 0 before the start and during the run too. It sets CanRemove at the end."""
    code = reply["ExitCode"]
    return not reply["Running"] and code is not None and bool(code or reply["Pid"] or reply.get("CanRemove"))
