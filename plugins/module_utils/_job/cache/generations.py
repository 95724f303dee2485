# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Caches as they are stored. See docs/labels-and-report.md."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from ..._base.units import format_timestamp, parse_timestamp
from ..._core.engine.engine import Engine
from ..._core.resources import objects
from ..._core.resources.labels import LabelKeys, has_labels
from ..._core.resources.listing import list_labelled
from ..._core.teardown.scope import OwnedScope

DATA, SEAL = "data", "seal"


class Generation(NamedTuple):
    """One save of one key: a data volume, and an empty seal volume that marks the data as complete and final."""

    id: str  # A later save has a greater one.
    key: str
    saved: float | None
    parts: dict[str, objects.Resource]

    @property
    def is_whole(self) -> bool:
        return DATA in self.parts and SEAL in self.parts


def cache_labels(keys: LabelKeys) -> dict[str, str]:
    return {keys.cache: "1"}


def generations(keys: LabelKeys, volumes: list[objects.Resource]) -> list[Generation]:
    """Group cache volumes into generations, the newest first."""
    found: dict[str, Generation] = {}
    for volume in volumes:
        labels = volume.labels
        name, saved = labels.get(keys.cache_generation, volume.name), parse_timestamp(labels.get(keys.cache_saved))
        generation = found.setdefault(name, Generation(name, labels.get(keys.cache_key, ""), saved, {}))
        generation.parts[labels.get(keys.cache_part, DATA)] = volume
    return sorted(found.values(), key=lambda each: each.id, reverse=True)


def current(stored: list[Generation]) -> dict[str, Generation]:
    """Return the newest complete generation of each key."""
    return {each.key: each for each in reversed(stored) if each.is_whole}


class SaveScope(OwnedScope):
    """Selects the volumes of a new generation for teardown, unless the generation is complete."""

    def __init__(self, keys: LabelKeys, key: str) -> None:
        super().__init__(keys)
        self.generation = f"{time.time_ns():020}-{os.urandom(4).hex()}"
        self.identity_labels = {**cache_labels(keys), keys.cache_generation: self.generation}
        self._labels = {**self.identity_labels, keys.cache_key: key, keys.cache_saved: format_timestamp(time.time())}

    def volume(self, part: str) -> tuple[str, dict[str, str]]:
        """Return the name and the labels of the data volume or the seal."""
        name = f"{self.keys.prefix.replace('/', '-')}_cache_{self.generation}_{part}"
        return name, {**self._labels, self.keys.cache_part: part}

    def owns(self, resource: objects.Resource) -> bool:
        return resource.kind == objects.VOLUME and has_labels(resource.labels, self.identity_labels)

    def select(self, resources: list[objects.Resource]) -> list[objects.Resource]:
        own = super().select(resources)
        return [] if current(generations(self.keys, own)) else own


def list_caches(engine: Engine, keys: LabelKeys) -> list[Generation]:
    return generations(keys, list_labelled(engine, objects.VOLUME, cache_labels(keys)))
