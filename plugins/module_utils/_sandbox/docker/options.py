# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads the options `docker` and `docker_image`."""

from __future__ import annotations

from collections.abc import Collection

from ..._base.errors import BadInput
from ..._base.scalars import Params
from ..._base.units import MIB, format_size
from ..container.container_spec import Limits
from ..container.options import read_image
from ..images.names import DOCKER_IMAGE
from .settings import HOST_NAME, DockerSpec

LEAST_MEMORY, LEAST_PIDS = 128 * MIB, 100  # The engine idles in about 40 MB and 23 pids.


def read_docker(params: Params, limits: Limits, services: Collection[str]) -> DockerSpec:
    if limits.memory < LEAST_MEMORY or limits.pids < LEAST_PIDS:
        raise BadInput(
            f"With docker: true, memory must be at least {format_size(LEAST_MEMORY)}, and pids {LEAST_PIDS}."
        )
    if HOST_NAME in services:
        raise BadInput(f"With docker: true, no service can be called {HOST_NAME}: that is the inner engine's name.")
    given = params["docker_image"]
    return DockerSpec(read_image("docker_image", DOCKER_IMAGE if given is None else given))
