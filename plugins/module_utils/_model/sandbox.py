# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A sandbox as the engine shows it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .labels import LabelKeys
from .resources import CONTAINER, Container, Resource


class Sandbox(NamedTuple):
    """The listed resources that share an id label."""

    keys: LabelKeys
    name: str | None
    resources: list[Resource]

    def of_kind(self, kind: str) -> list[Resource]:
        return [resource for resource in self.resources if resource.kind == kind]

    def main_containers(self) -> list[Resource]:
        """A sandbox that can be used has exactly one."""
        return [each for each in self.of_kind(CONTAINER) if not self.keys.is_helper(each.labels)]

    def helpers(self) -> list[Resource]:
        return [each for each in self.of_kind(CONTAINER) if self.keys.is_helper(each.labels)]

    def created(self) -> float | None:
        """When its newest resource was made. Helpers come and go, so they count only where there is nothing else."""
        lasting = [each for each in self.resources if not self.keys.is_helper(each.labels)]
        return _latest([resource.created for resource in lasting or self.resources])

    def expiry(self) -> float | None:
        leased = [each for each in self.of_kind(CONTAINER) or self.resources if self.keys.expires in each.labels]
        return _latest([self.keys.expiry(each.labels) for each in leased])


class SandboxContainers(NamedTuple):
    """The containers of a usable sandbox."""

    main: Container
    helpers: list[Resource]

    def with_roles(self, keys: LabelKeys, roles: Iterable[str]) -> list[Resource]:
        return [each for each in self.helpers if each.labels[keys.role] in roles]

    def as_running(self, keys: LabelKeys) -> SandboxContainers:
        """What a stopped sandbox was like before its stop."""
        roles = keys.stored_settings(self.main.labels).get("helpers", [])
        helpers = [each._replace(state="running") if each.labels[keys.role] in roles else each for each in self.helpers]
        return SandboxContainers(self.main._replace(state="running", alive=True), helpers)

    def to_stop(self) -> list[Resource]:
        """A helper that was never started has no process, and a stop would wait for whatever call holds its lock."""
        return [self.main.resource, *(helper for helper in self.helpers if not helper.never_started)]


def group_by_sandbox(keys: LabelKeys, resources: Iterable[Resource]) -> list[Sandbox]:
    """A resource that has lost its id label is a sandbox by itself."""
    groups: dict[object, Sandbox] = {}
    for resource in resources:
        name = resource.labels.get(keys.id) or None
        groups.setdefault(name or resource.key, Sandbox(keys, name, [])).resources.append(resource)
    return list(groups.values())


def _latest(times: list[float | None]) -> float | None:
    """An unreadable time could be the latest, so it makes the answer unknown."""
    known = [each for each in times if each is not None]
    return max(known) if known and len(known) == len(times) else None
