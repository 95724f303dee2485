# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The sandbox that a task asks for, as plain data."""

from __future__ import annotations

from typing import NamedTuple

from .._container.container_spec import ContainerSpec
from .._network.allow import AllowEntry


class SandboxSpec(NamedTuple):
    name: str
    ttl: float
    pull: str
    bridge: bool
    labels: dict[str, str]
    containers: tuple[ContainerSpec, ...]  # The main one, and then the sidecars in the order of their start.
    allow: tuple[AllowEntry, ...]
    hosts: tuple[tuple[str, str], ...]  # Further names for /etc/hosts, with their addresses.
    shared_env: dict[str, str]  # The build and its services get these variables, unless they set them themselves.
    disk: int | None  # The most that the sandbox and its services may write.
    setup_digest: str | None = None  # That of the script which prepares the main container's image.
    step_containers: tuple[ContainerSpec, ...] = ()  # Each of these lasts for one step of a job.
    caches_home: bool = False  # Whether a cache has a path under ~.

    @property
    def main(self) -> ContainerSpec:
        return self.containers[0]

    @property
    def sidecars(self) -> tuple[ContainerSpec, ...]:
        return self.containers[1:]

    @property
    def needs_keeper_container(self) -> bool:
        """Whether a root in the sandbox can change its uid, and so could stop a keeper in the main container."""
        return not all(each.read_only for each in (*self.containers, *self.step_containers))

    @property
    def image_names(self) -> list[str]:
        return list(dict.fromkeys(each.image for each in (*self.containers, *self.step_containers)))
