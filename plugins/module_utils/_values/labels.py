# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The stored format: which labels make an object part of a sandbox. See docs/labels-and-report.md."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from . import scalars
from .errors import BadInput
from .objects import CONTAINER, Thing
from .text import quoted
from .units import moment

DEFAULT_PREFIX = "buildhost.sandbox"


def checked_name(given: object) -> str:
    if isinstance(given, (bool, float)):  # YAML has made 1.1 of 1.10, which may well be another sandbox.
        raise BadInput(f"name was read as {given}, not as text: quote it.")
    name = "" if given is None else str(given)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", name):
        raise BadInput(
            f"name {quoted(name)} is not valid: use 1 to 63 ASCII letters, digits, '_', '.' or '-', "
            "starting with a letter or digit."
        )
    return name


class Labels:
    """The label keys under one prefix."""

    def __init__(self, prefix: str | None) -> None:
        if prefix is None or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_./-]{0,127}", prefix):
            raise BadInput(
                f"label_prefix {quoted(prefix or '')} is not valid: use 1 to 128 ASCII letters, digits, "
                "'_', '.', '/' or '-', starting with a letter or digit."
            )
        self.prefix = prefix
        self.id = f"{prefix}.id"
        self.expires = f"{prefix}.expires"
        self.instance = f"{prefix}.instance"
        self.user = f"{prefix}.user"
        self.settings = f"{prefix}.settings"

    def marks(self, name: str | None = None) -> dict[str, str]:
        """What every object of one sandbox carries, or of any sandbox if no name is given."""
        return {self.prefix: "1"} if name is None else {self.prefix: "1", self.id: name}

    def users_own(self, given: Mapping[object, object] | None) -> dict[str, str]:
        own = scalars.mapping("labels", given)
        for key in own:
            if key == self.prefix or key.startswith(f"{self.prefix}."):
                raise BadInput(f"labels cannot contain {quoted(key)}: labels under {self.prefix} are reserved.")
        return own

    def lease(self, labels: Mapping[str, str]) -> float | None:
        return moment(labels.get(self.expires))

    def group(self, things: Iterable[Thing]) -> list[Sandbox]:
        """Sorts objects into sandboxes. One that lost its id label is a sandbox by itself."""
        groups: dict[object, Sandbox] = {}
        for thing in things:
            name = thing.labels.get(self.id) or None
            groups.setdefault(name or thing.key, Sandbox(self, name, [])).things.append(thing)
        return list(groups.values())


def carries(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= labels.items()


class Sandbox(NamedTuple):
    labels: Labels
    name: str | None
    things: list[Thing]

    def of(self, kind: str) -> list[Thing]:
        return [thing for thing in self.things if thing.kind == kind]

    def born(self) -> float | None:
        """When its newest object was made."""
        return _latest([thing.created for thing in self.things])

    def lease(self) -> float | None:
        leased = [thing for thing in self.of(CONTAINER) or self.things if self.labels.expires in thing.labels]
        return _latest([self.labels.lease(thing.labels) for thing in leased])


def _latest(moments: list[float | None]) -> float | None:
    """An unreadable moment could be the latest, so it makes the answer unknown."""
    known = [each for each in moments if each is not None]
    return max(known) if known and len(known) == len(moments) else None
