# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads an image's name as Docker does."""

from __future__ import annotations

import re
from typing import NamedTuple

DOCKER_HUB = "docker.io"
DOCKER_IMAGE = "localhost/buildhost-sandbox-docker:latest"  # The engine inside. It is built on the host.
PUSHED = "localhost/buildhost-sandbox-pushed"  # It has what a pipeline's job has pushed, while a later one runs in it.
PULLED = "localhost/buildhost-sandbox-pulled"  # A tag in this repository marks an image that was pulled without trust.


class ImageName(NamedTuple):
    registry: str
    path: str
    version: str  # A colon and a tag, or @ and a digest.

    def __str__(self) -> str:
        return f"{self.registry}/{self.path}{self.version}"


def parse_image_name(name: str) -> ImageName:
    first, slash, rest = name.partition("/")
    has_registry = slash and re.search(r"[.:A-Z]|^localhost$", first)
    registry, rest = (canonical_registry(first), rest) if has_registry else (DOCKER_HUB, name)
    tagged, at, digest = rest.partition("@")
    path, _, tag = tagged.partition(":")
    path = f"library/{path}" if registry == DOCKER_HUB and "/" not in path else path
    return ImageName(registry, path, f"@{digest}" if at else f":{tag or 'latest'}")


def canonical_registry(name: str) -> str:
    return re.sub(r"^(index|registry-1)\.(?=docker\.io$)", "", name.lower())
