# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a sandbox is to be like, and what its resources are called."""

from __future__ import annotations

from typing import NamedTuple

from .allow import Destination
from .labels import LabelKeys
from .workspace import WORKSPACE

DEFAULT_CPUS = 2
HOSTNAME = "sandbox"
IMAGE_VOLUME = "image"  # The role of a volume that stands in for a VOLUME of the main container's image.


class Limits(NamedTuple):
    memory: int
    cpus: float | None  # None stands for DEFAULT_CPUS, or all that the host has.
    pids: int


class VolumeSpec(NamedTuple):
    path: str
    role: str | None  # None for the workspace. Any other volume lasts only as long as its container.


WORKSPACE_VOLUME = VolumeSpec(WORKSPACE, None)


class Readiness(NamedTuple):
    """A helper is ready when it runs, `argv` succeeds in it, and one port of each group in `ports` listens."""

    argv: tuple[str, ...] = ()
    ports: tuple[tuple[int, ...], ...] = ()
    timeout: float = 120


class ContainerSpec(NamedTuple):
    """The main container runs the lease keeper. A helper shares its processes and network, and so ends with it."""

    role: str | None  # None for the main container.
    image: str
    user: str
    env: dict[str, str]
    limits: Limits
    runtime: str | None = None
    command: tuple[str, ...] = ()  # A helper's.
    volumes: tuple[VolumeSpec, ...] = ()
    workdir: str = "/"
    ready: Readiness = Readiness()
    on_bridge: bool = False  # A helper on the engine's default bridge, in place of the main container's network.
    shares_ipc_of: str | None = None  # The role of an earlier helper, whose /dev/shm it gets.

    @property
    def writable(self) -> list[str]:
        return [volume.path for volume in self.volumes if volume.role not in (None, IMAGE_VOLUME)]


class SandboxSpec(NamedTuple):
    name: str
    ttl: float
    pull: str
    bridge: bool
    labels: dict[str, str]
    containers: tuple[ContainerSpec, ...]  # The main one, and then the helpers in the order of their start.
    allow: tuple[Destination, ...] = ()
    hosts: tuple[tuple[str, str], ...] = ()  # Further names for /etc/hosts, with their addresses.
    shared_env: tuple[tuple[str, str], ...] = ()  # For the build and its services, unless they set these themselves.
    disk: int | None = None  # The quota of each volume, and of each service's log.

    @property
    def main(self) -> ContainerSpec:
        return self.containers[0]

    def with_default_cpus(self, cpus: float) -> SandboxSpec:
        limited = (
            each._replace(limits=each.limits._replace(cpus=each.limits.cpus or cpus)) for each in self.containers
        )
        return self._replace(containers=tuple(limited))


def container_name(keys: LabelKeys, name: str) -> str:
    """The same for every create of one sandbox, so that the engine lets only one of them have it."""
    return f"{keys.prefix.replace('/', '-')}_{name}"


def workspace_name(keys: LabelKeys, name: str) -> str:
    """The ending keeps one name from being the start of another, which Podman would take for a match."""
    return f"{container_name(keys, name)}_workspace"
