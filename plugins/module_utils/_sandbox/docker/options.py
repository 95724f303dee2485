# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads the options `docker` and `docker_image`."""

from __future__ import annotations

from collections.abc import Collection

from ..._base.errors import BadInput
from ..._base.scalars import Params
from ..container.options import read_image
from ..images.names import DOCKER_IMAGE
from .settings import HOST_NAME, DockerSpec


def read_docker(params: Params, services: Collection[str]) -> DockerSpec:
    if HOST_NAME in services:
        raise BadInput(f"With docker: true, no service can be called {HOST_NAME}: that is the inner engine's name.")
    given = params["docker_image"]
    return DockerSpec(read_image("docker_image", DOCKER_IMAGE if given is None else given))
