# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The name of a derived image, which is the user's image with a named user and the right owners on some directories."""

from __future__ import annotations

import hashlib
import json

from .labels import BASE_IMAGE_LABEL, LabelKeys
from .resources import Resource
from .spec import ContainerSpec

_REPOSITORY = "localhost/buildhost-sandbox-derived"
_RECIPE = 1  # To be raised whenever the same spec is to give another image.


def derived_name(spec: ContainerSpec) -> str:
    """By the image's name and not its id, so that an update leaves the old one dangling, for any prune to take."""
    recipe = json.dumps([_RECIPE, spec.image, spec.user, spec.writable, *([] if spec.role is None else ["service"])])
    return f"{_REPOSITORY}:{hashlib.sha256(recipe.encode()).hexdigest()[:24]}"


def is_derived(keys: LabelKeys, image: Resource) -> bool:
    """Labels are inherited, so they alone do not tell a derived image from someone's own that was built on it."""
    if image.labels.get(keys.id):  # Someone's commit of a sandbox.
        return False
    if tags := image.name.split():
        return all(tag.startswith(f"{_REPOSITORY}:") for tag in tags)
    return image.image == image.labels.get(BASE_IMAGE_LABEL, "").removeprefix("sha256:") != ""
