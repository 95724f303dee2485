# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Finds and removes derived images, which a prune treats as one more cache."""

from __future__ import annotations

from ..._engine.engine import Engine
from ..._model.derived import is_derived
from ..._model.errors import Refused, VerificationFailed
from ..._model.labels import LabelKeys
from ..._model.resources import IMAGE, Resource
from ..common.inventory import list_labelled


def list_derived_images(engine: Engine, keys: LabelKeys) -> list[Resource]:
    return [each for each in list_labelled(engine, IMAGE, {keys.derived: "1"}) if is_derived(keys, each)]


def remove_derived_images(engine: Engine, keys: LabelKeys, images: list[Resource]) -> list[Resource]:
    """Without force, so the engine refuses for one that a container or another image needs."""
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
