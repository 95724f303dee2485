# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The settings of one container of a sandbox: its image, limits, volumes and readiness."""

from __future__ import annotations

from typing import NamedTuple

from .._resources.workspace import WORKSPACE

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
    """A sidecar is ready when it runs, `argv` succeeds in it, and one port of each group in `ports` listens."""

    argv: tuple[str, ...] = ()
    ports: tuple[tuple[int, ...], ...] = ()
    timeout: float = 120


class ContainerSpec(NamedTuple):
    """The main container runs the lease keeper. A sidecar shares its processes and network, and ends with it."""

    role: str | None  # None for the main container.
    image: str
    user: str
    env: dict[str, str]
    limits: Limits
    runtime: str | None = None
    command: tuple[str, ...] = ()  # Only a sidecar has one.
    volumes: tuple[VolumeSpec, ...] = ()
    workdir: str = "/"
    ready: Readiness = Readiness()
    on_bridge: bool = False  # Whether a sidecar is on the engine's default bridge, not the main container's network.
    shares_ipc_of: str | None = None  # The role of an earlier sidecar, whose /dev/shm this one gets.
    allow_failure: bool = False  # Whether a job passes although this service has died.

    @property
    def writable(self) -> list[str]:
        return [volume.path for volume in self.volumes if volume.role not in (None, IMAGE_VOLUME)]
