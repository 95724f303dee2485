# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which labelled objects a teardown is for."""

from __future__ import annotations

import time
from collections.abc import Mapping

from .labels import Labels, Sandbox, carries
from .objects import CONTAINER, KINDS, VOLUME, Thing


class Scope:
    """Every object of one sandbox, or of all sandboxes. Subclasses narrow that."""

    needs: tuple[str, ...] = ()  # Kinds whose listing `pick` cannot do without.
    open_ended = True  # Whether an object that only the closing listing shows is a leftover.

    def __init__(self, labels: Labels, name: str | None = None) -> None:
        self.labels = labels
        self.marks = labels.marks(name)

    def pick(self, things: list[Thing]) -> list[Thing]:
        return things


class Instance(Scope):
    """What one create made, less a volume that a rival create of the same name has since mounted."""

    def __init__(self, labels: Labels, name: str, instance: str) -> None:
        super().__init__(labels, name)
        self._mark = {labels.instance: instance}

    def pick(self, things: list[Thing]) -> list[Thing]:
        rivals = [thing for thing in things if not carries(thing.labels, self._mark)]
        return [
            thing
            for thing in things
            if carries(thing.labels, self._mark) and not any(rival.holds(thing) for rival in rivals)
        ]


class Exactly(Scope):
    """Some objects of one sandbox, and no others that come or go meanwhile."""

    def __init__(self, labels: Labels, name: str, things: list[Thing]) -> None:
        super().__init__(labels, name)
        self._keys = {thing.key for thing in things}

    def pick(self, things: list[Thing]) -> list[Thing]:
        return [thing for thing in things if thing.key in self._keys]


class Selection(Scope):
    """The whole sandboxes that meet every given selector."""

    open_ended = False

    def __init__(
        self,
        labels: Labels,
        *,
        older_than: float | None = None,
        expired: bool = False,
        volume_grace: float = 0,
        having: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(labels)
        self._now = time.time()
        self._older_than = older_than
        self._expired = expired
        self._volume_grace = volume_grace
        self._having = having
        # With its container unseen, a live sandbox would pass for a stale volume.
        self.needs = KINDS if older_than is not None else (CONTAINER,) if expired or having else ()

    def pick(self, things: list[Thing]) -> list[Thing]:
        return [
            thing
            for sandbox in self.labels.group(things)
            if self._old_enough(sandbox) and self._lease_over(sandbox) and self._has_labels(sandbox)
            for thing in sandbox.things
        ]

    def _old_enough(self, sandbox: Sandbox) -> bool:
        if self._older_than is None:
            return True
        born = sandbox.born()
        return born is not None and self._now - born > self._older_than

    def _lease_over(self, sandbox: Sandbox) -> bool:
        if not self._expired:
            return True
        lease = sandbox.lease()
        grace = self._volume_grace if sandbox.of(VOLUME) == sandbox.things else 0
        return lease is not None and lease + grace <= self._now

    def _has_labels(self, sandbox: Sandbox) -> bool:
        # A reused volume keeps the labels of an earlier sandbox, so it counts only where there is no container.
        return any(carries(thing.labels, self._having or {}) for thing in sandbox.of(CONTAINER) or sandbox.things)
