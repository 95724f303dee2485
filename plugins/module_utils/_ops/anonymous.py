# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Decides which unlabelled volumes are a container's own anonymous ones, and so part of its sandbox."""

from __future__ import annotations

from typing import NamedTuple

from .._runner.engine import Engine
from .._values.errors import Refused, is_missing
from .._values.labels import Labels
from .._values.objects import CONTAINER, VOLUME, Container, Thing


class Anonymous(NamedTuple):
    own: set[str]
    unknown: set[str]  # Never removed, but a leftover if it stays.
    borrowed: set[str]


def as_things(names: set[str]) -> list[Thing]:
    return [Thing(VOLUME, name, name, {}) for name in sorted(names)]


def anonymous_volumes(engine: Engine, labels: Labels, listed: Thing, names: set[str]) -> Anonymous:
    """`names` are the container's unlabelled volumes with made-up names."""
    if not names or labels.settings in listed.labels:  # sandbox_create borrows nothing.
        return Anonymous(names, set(), set())
    container = engine.inspect(listed)
    if engine.endpoint.podman:  # It shows every volume as given by name. Only the order of birth tells.
        own = {name for name in names if (engine.anonymous_since(listed, name) or 0) >= container.created}
        return Anonymous(own, set(), names - own)
    borrowed = names & container.volumes_by_name
    for ref in container.volumes_from:
        lender = _lender(engine, container, ref)
        if lender is None:
            return Anonymous(set(), names - borrowed, borrowed)
        borrowed |= names & {mount.name for mount in lender.mounts}
    return Anonymous(names - borrowed, set(), borrowed)


def _lender(engine: Engine, borrower: Container, ref: str) -> Container | None:
    """None if it is gone. A container that is younger than the borrower has only inherited the name."""
    try:
        lender = engine.inspect(Thing(CONTAINER, ref, ref, {}))
    except Refused as error:
        if is_missing(error):
            return None
        raise
    return lender if lender.created <= borrower.created else None
