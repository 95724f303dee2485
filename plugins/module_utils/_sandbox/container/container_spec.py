# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The settings of one container of a sandbox: its image, limits, volumes and readiness."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..._base.workspace import HOME, WORKSPACE, Entry
from ..._core.resources.objects import Image

DEFAULT_CPUS = 2
DEFAULT_USER, ROOT_USER = "1000:1000", "0:0"
HOSTNAME = "sandbox"
IMAGE_VOLUME = "image"  # The role of a volume that stands in for a VOLUME of the main container's image.
HOME_VOLUME = "home"  # The role of a volume on the home directory of a writable system, which a cache is copied to.
TOOLS_VOLUME = "tools"  # The role of the volume with our BusyBox, for containers whose image is not trusted.
TOOLS_IN_HELPER = "/opt/sandbox-tools"
# What package managers need of root's capabilities, by the kernel's number for each.
ROOT_CAPABILITIES = {"CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "FSETID": 4, "KILL": 5, "SETGID": 6, "SETUID": 7}
# The kernel lets no process trace or read one that has a capability which it lacks. This one is never used.
KEEPER_CAPABILITIES = {"AUDIT_WRITE": 29}
DOCKER = "docker"  # The role of the sidecar with the engine inside, and of its volumes.
ROLE_PREFIX = "service-"
LONGEST_WAIT = 3600  # The most that ready_timeout may be.
SCRATCH = ("/tmp", "/var/tmp", "/run")  # Each is a tmpfs that anyone may write to.


def is_root(user: str) -> bool:
    return user.partition(":")[0] in ("0", "root")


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
    """A sidecar shares the main container's network and processes, and so ends with the lease keeper."""

    role: str | None  # None for the main container.
    image: str
    user: str  # If empty, the image decides.
    env: dict[str, str]
    limits: Limits
    runtime: str | None = None
    command: tuple[str, ...] = ()  # Only a sidecar has one.
    volumes: tuple[VolumeSpec, ...] = ()
    workdir: str = "/"
    ready: Readiness = Readiness()
    on_bridge: bool = False  # Whether a sidecar is on the engine's default bridge, not the main container's network.
    has_own_lease: bool = False  # Whether a sidecar has a PID namespace of its own, out of the commands' reach.
    shares_ipc_of: str | None = None  # The role of an earlier sidecar, whose /dev/shm this one gets.
    aliases: tuple[str, ...] = ()  # A service's further host names.
    entrypoint: tuple[str, ...] | None = None  # A service's, in place of its image's.
    allow_failure: bool = False  # Whether a job passes although this service has died.
    read_only: bool = True
    files: tuple[Entry, ...] = ()  # These go to a sidecar's first volume before its first start.
    image_labels: tuple[str, ...] = ()  # Those of an image that is not trusted. Its containers have them emptied.
    public_env: frozenset[str] = frozenset()  # The names of the variables that are known to hold no secret.

    def with_user_of(self, image: Image) -> ContainerSpec:
        return self._replace(user=self.user or image.user or "root")

    def distrusting(self, image: Image) -> ContainerSpec:
        return self._replace(image_labels=tuple(image.labels))

    @property
    def home(self) -> str | None:
        """The home that the user's entry in /etc/passwd gets, or None if the image's own entry is right."""
        given = self.env.get("HOME", HOME)
        return (given if re.fullmatch(r"/[\w./@+-]*", given) else HOME) if self.read_only and not self.role else None

    @property
    def masked_env(self) -> dict[str, str]:
        """The variables whose values are masked in a service's output."""
        return {name: value for name, value in self.env.items() if name not in self.public_env}

    @property
    def writable(self) -> list[str]:
        return [volume.path for volume in self.volumes if volume.role not in (None, IMAGE_VOLUME, HOME_VOLUME)]


def service_name(role: str | None) -> str | None:
    return role.removeprefix(ROLE_PREFIX) if role and role.startswith(ROLE_PREFIX) else None


def host_names(containers: Iterable[ContainerSpec]) -> list[str]:
    """Return all names by which the services among these containers are reached."""
    names = (each for spec in containers if (name := service_name(spec.role)) for each in (name, *spec.aliases))
    return list(dict.fromkeys(names))


def describe_sidecar(role: str | None) -> str:
    return f"service {name}" if (name := service_name(role)) else "inner engine" if role == DOCKER else role or ""
