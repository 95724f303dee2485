# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Names, lists and removes derived images: the user's image with a named user and the right owners on directories."""

from __future__ import annotations

import hashlib
import json

from .._container.container_spec import ContainerSpec
from .._engine.engine import Engine
from .._errors import EngineError, Refused, VerificationFailed
from .._inventory.listing import inspect_unless_gone, list_labelled
from .._resources.labels import BASE_IMAGE_LABEL, LabelKeys
from .._resources.objects import CONTAINER, IMAGE, Image, Resource

_REPOSITORY = "localhost/buildhost-sandbox-derived"
_RECIPE = 1  # Increase this whenever the same spec must give a different image.


def derived_name(spec: ContainerSpec) -> str:
    """Return the tag. It uses the base's name, not its id, so an update leaves the old image dangling for a prune."""
    recipe = json.dumps([_RECIPE, spec.image, spec.user, spec.writable, *([] if spec.role is None else ["service"])])
    return f"{_REPOSITORY}:{hashlib.sha256(recipe.encode()).hexdigest()[:24]}"


def is_derived(keys: LabelKeys, image: Resource) -> bool:
    """Return whether we derived the image. Labels alone cannot tell, as an image built on ours inherits them."""
    if image.labels.get(keys.id):  # Someone has committed a sandbox's container.
        return False
    if tags := image.name.split():
        return all(tag.startswith(f"{_REPOSITORY}:") for tag in tags)
    return image.image == image.labels.get(BASE_IMAGE_LABEL, "").removeprefix("sha256:") != ""


def list_derived_images(engine: Engine, keys: LabelKeys) -> list[Resource]:
    return [each for each in list_labelled(engine, IMAGE, {keys.derived: "1"}) if is_derived(keys, each)]


def unused_images(engine: Engine, keys: LabelKeys, images: list[Resource]) -> list[Resource]:
    """Return the images that no container or other image needs. Such users inherit the derived image's label."""
    if not images:
        return []
    label = {keys.derived: "1"}
    containers = (inspect_unless_gone(engine, each) for each in list_labelled(engine, CONTAINER, label))
    in_use = {each.image_id for each in containers if each}
    parents = {each.id: each.image for each in list_labelled(engine, IMAGE, label)}
    unused = []
    for image in sorted(images, key=lambda each: each.created or 0, reverse=True):  # A child goes before its parent.
        if image.id not in in_use and image.id not in parents.values():
            unused.append(image)
            parents.pop(image.id, None)
    return unused


def remove_derived_images(engine: Engine, keys: LabelKeys, images: list[Resource]) -> list[Resource]:
    """Remove the images and return the ones that went. Without force, the engine keeps an image that is in use."""
    removed = []
    for image in images:
        try:
            engine.remove(image, anonymous_volumes=False)
            removed.append(image)
        except Refused as refusal:
            if refusal.code not in (404, 409):
                raise
    for image in list_derived_images(engine, keys) if removed else []:
        if image.key in {each.key for each in removed}:
            raise VerificationFailed("remove-image", image.id, 200, "the engine said that it was removed, but lists it")
    return removed


def any_is_gone(engine: Engine, images: list[Image]) -> bool:
    """Return whether one of the images has been removed, or False if the engine does not tell."""
    try:  # Podman answers an inspect of a missing id with 500, so this takes a listing.
        return bool({each.id for each in images} - {each.id for each in engine.listing(IMAGE, {})})
    except EngineError:
        return False
