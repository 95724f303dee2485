# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a task asks of the engine inside its sandbox, and where commands find that engine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

HOST_NAME = "docker"
ADDRESS = "198.18.0.2"  # This range is set aside for benchmarks, so no network that a build needs is in it.
PORT = 2375
VARIABLES = {"DOCKER_HOST": f"tcp://{HOST_NAME}:{PORT}"}


class DockerSpec(NamedTuple):
    image: str
    names: tuple[str, ...] = (HOST_NAME,)  # A pipeline's file can give it more.
    registry: str | None = None  # The host and any port of a registry that gets a stand-in.
    variables: Mapping[str, str] = VARIABLES  # Every command gets these.

    @property
    def hosts(self) -> dict[str, str]:
        return dict.fromkeys(self.names, ADDRESS)

    @property
    def registry_host(self) -> str:
        return (self.registry or "").partition(":")[0]

    @property
    def registry_ports(self) -> list[str]:
        return (self.registry.split(":")[1:] or ["80", "443"]) if self.registry else []
