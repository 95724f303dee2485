# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Marks the images that were pulled without trust, and removes them again. A tag is the mark, as no label can be added.

The tag holds digests of the label prefix and of the name that was pulled, and the time. See docs/labels-and-report.md.
"""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Callable

from ..._base import errors
from ..._core.engine import image_calls
from ..._core.engine.engine import Engine
from ..._core.resources.labels import LabelKeys
from ..._core.resources.listing import inspect_unless_gone
from ..._core.resources.objects import CONTAINER, IMAGE, Image, Resource
from .names import PULLED, parse_image_name


def _digest(text: object) -> str:
    return hashlib.sha256(str(text).encode()).hexdigest()[:20]


def _marks(keys: LabelKeys, tags: list[str]) -> list[re.Match[str]]:
    pattern = re.compile(rf"{PULLED}:{_digest(keys.prefix)}-(?P<name>[0-9a-f]+)-(?P<time>[0-9]+)-[0-9a-f]+")
    return [mark for tag in tags if (mark := pattern.fullmatch(tag))]


def is_marked(keys: LabelKeys, image: Image, name: str) -> bool:
    return any(mark["name"] == _digest(parse_image_name(name)) for mark in _marks(keys, list(image.tags)))


def mark(engine: Engine, keys: LabelKeys, image: Image, name: str) -> None:
    if not is_marked(keys, image, name):
        parts = _digest(keys.prefix), _digest(parse_image_name(name)), str(int(time.time())), image.id[:12]
        image_calls.tag(engine, image.id, PULLED, "-".join(parts))


def unused_pulled_images(engine: Engine, keys: LabelKeys, is_due: Callable[[float], bool]) -> list[Resource]:
    """Return the marked images whose marks are all due, and that no container or other image needs."""
    images = engine.listing(IMAGE, {})
    marked = {each.id: marks for each in images if (marks := _marks(keys, each.name.split()))}
    due = [each for each in images if each.id in marked and all(is_due(int(m["time"])) for m in marked[each.id])]
    listed = engine.listing(CONTAINER, {}) if due else []
    containers = (inspect_unless_gone(engine, each) for each in listed)
    needed = {each.image_id for each in containers if each} | {each.image for each in images}
    return [each for each in due if each.id not in needed]


def remove_pulled_images(engine: Engine, keys: LabelKeys, images: list[Resource]) -> list[Resource]:
    """Remove our marks and the names that were pulled. An image that has been given another name stays under that."""
    removed = []
    for listed in images:
        if not (image := image_calls.inspect(engine, listed.name.split()[0])) or image.id != listed.id:
            continue
        marks = _marks(keys, list(image.tags))
        pulled = {each["name"] for each in marks}
        names = [name for name in (*image.tags, *image.digests) if _digest(parse_image_name(name)) in pulled]
        try:
            for name in (*names, *(each.string for each in marks)):
                errors.unless_missing(lambda: engine.remove(Resource(IMAGE, name, name, {}), False))  # noqa: B023
            _remove_if_nameless(engine, listed)
        except errors.Refused as refusal:
            if refusal.code != 409:  # With that code, a container has been made from it meanwhile.
                raise
            continue
        if any(image_calls.inspect(engine, each.string) for each in marks):
            raise errors.VerificationFailed("remove-image", listed.id, 200, "the engine still has the image")
        removed.append(listed)
    return removed


def _remove_if_nameless(engine: Engine, image: Resource) -> None:
    """Once a newer pull has taken its tag, Docker keeps an image for the digest that it was pulled with."""
    if any(each.id == image.id and not each.name for each in engine.listing(IMAGE, {})):
        engine.remove(image, anonymous_volumes=False)
