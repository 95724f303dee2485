# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Names, commits, lists and removes the images that we make from a user's image.

A derived image adds a named user and the right owners on directories. A prepared one adds what `setup` has done.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..._base.errors import EngineError, Refused, VerificationFailed
from ..._core.engine import image_calls
from ..._core.engine.engine import Engine
from ..._core.resources import listing
from ..._core.resources.labels import BASE_IMAGE_LABEL, LabelKeys
from ..._core.resources.objects import CONTAINER, IMAGE, Image, Resource
from .names import PUSHED

REPOSITORY = "localhost/buildhost-sandbox-derived"
_PREPARED_REPOSITORY = "localhost/buildhost-sandbox-prepared"
_COMMIT_TRIES = 3


@dataclass
class Prepared:
    """A field with repr=False is left out of the module's result."""

    image: str | None = None  # None unless the image is there.
    reused: bool = False
    duration: float = 0.0
    found: Image | None = field(default=None, repr=False)
    rc: int | None = field(default=None, repr=False)  # The exit code of a script that has failed.


def prepared_name(image: str, script_digest: str) -> str:
    return f"{_PREPARED_REPOSITORY}:{hashlib.sha256(f'{image} {script_digest}'.encode()).hexdigest()[:24]}"


def find_made_from(engine: Engine, name: str, base: Image) -> Image | None:
    found = image_calls.inspect(engine, name)
    return found if found and found.labels.get(BASE_IMAGE_LABEL) == base.id else None


def image_labels(keys: LabelKeys, base: Image, inherited: Iterable[str]) -> dict[str, str]:
    """Return the labels for a commit. Inherited ones are emptied, so that a container from it is no sandbox."""
    return {**dict.fromkeys(inherited, ""), keys.derived: "1", BASE_IMAGE_LABEL: base.id}


def commit_image(
    engine: Engine,
    container: Resource,
    name: str,
    labels: dict[str, str],
    instructions: Sequence[str] = (),
    outdated: Image | None = None,
) -> Image:
    """Commit the container, and return that image or the one that another task has committed under its name.

    Another task's commit can make the engine refuse ours, or untag it for a moment. A prune can remove it too.
    """
    for tries_left in reversed(range(_COMMIT_TRIES)):
        refusal = None
        try:
            image_calls.commit(
                engine, container, name, labels, instructions, may_be_large=name.startswith(_PREPARED_REPOSITORY)
            )
        except Refused as error:
            refusal = error
        found = image_calls.inspect(engine, name)
        if found and found != outdated and found.labels.get(BASE_IMAGE_LABEL) == labels[BASE_IMAGE_LABEL]:
            return found
        if not tries_left or (refusal and refusal.code == 403):
            break
        engine.pause(0.2)
    words = "the engine said that it was made, but does not have it"
    raise refusal or VerificationFailed("create-image", name, 201, words)


def is_derived(keys: LabelKeys, image: Resource) -> bool:
    """Return whether we derived the image. Labels alone cannot tell, as an image built on ours inherits them."""
    if image.labels.get(keys.id):  # Someone has committed a sandbox's container.
        return False
    if tags := image.name.split():
        return all(tag.rpartition(":")[0] in (REPOSITORY, _PREPARED_REPOSITORY, PUSHED) for tag in tags)
    return image.image == image.labels.get(BASE_IMAGE_LABEL, "").removeprefix("sha256:") != ""


def is_prepared(image: Resource) -> bool:
    return image.name.startswith(_PREPARED_REPOSITORY)


def list_derived_images(engine: Engine, keys: LabelKeys) -> list[Resource]:
    return [each for each in listing.list_labelled(engine, IMAGE, {keys.derived: "1"}) if is_derived(keys, each)]


def unused_images(engine: Engine, keys: LabelKeys, images: list[Resource]) -> list[Resource]:
    """Return the images that no container or other image needs. Such users inherit the derived image's label."""
    if not images:
        return []
    label = {keys.derived: "1"}
    containers = (listing.inspect_unless_gone(engine, each) for each in listing.list_labelled(engine, CONTAINER, label))
    in_use = {each.image_id for each in containers if each}
    parents = {each.id: each.image for each in listing.list_labelled(engine, IMAGE, label)}
    unused: list[Resource] = []
    waiting = {each.id: each for each in images if each.id not in in_use}
    while childless := sorted(waiting.keys() - parents.values()):  # A child goes before its parent.
        for image_id in childless:
            unused.append(waiting.pop(image_id))
            parents.pop(image_id, None)
    return unused


def remove_derived_images(engine: Engine, keys: LabelKeys, images: list[Resource]) -> list[Resource]:
    """Remove the images and return the ones that went. Without force, the engine keeps an image that is in use."""
    refusals: dict[str, Refused] = {}
    for image in images:
        try:
            engine.remove(image, anonymous_volumes=False)
        except Refused as refusal:  # Podman removes an untagged parent with its child, and then answers 500 for it.
            refusals[image.id] = refusal
    still_there = {each.id for each in list_derived_images(engine, keys)} if images else set()
    for image in (each for each in images if each.id in still_there):
        words = "the engine said that it was removed, but lists it"
        error = refusals.get(image.id) or VerificationFailed("remove-image", image.id, 200, words)
        if error.code != 409:
            raise error
    return [each for each in images if each.id not in still_there]


def any_is_gone(engine: Engine, images: list[Image]) -> bool:
    """Return whether one of the images has been removed, or False if the engine does not tell."""
    try:  # Podman answers an inspect of a missing id with 500, so this takes a listing.
        return bool({each.id for each in images} - {each.id for each in engine.listing(IMAGE, {})})
    except EngineError:
        return False
