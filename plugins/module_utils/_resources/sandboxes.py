# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Groups the engine's resources into sandboxes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .labels import LabelKeys
from .objects import CONTAINER, Container, Resource


class Sandbox(NamedTuple):
    """The listed resources that share an id label."""

    keys: LabelKeys
    name: str | None
    resources: list[Resource]

    def of_kind(self, kind: str) -> list[Resource]:
        return [resource for resource in self.resources if resource.kind == kind]

    def main_containers(self) -> list[Resource]:
        """Return the containers that have no role. A usable sandbox has exactly one."""
        return [each for each in self.of_kind(CONTAINER) if not self.keys.has_role(each.labels)]

    def sidecars(self) -> list[Resource]:
        return [each for each in self.of_kind(CONTAINER) if self.keys.has_role(each.labels)]

    def created(self) -> float | None:
        """Return when its newest resource was made. Those with a role come and go, so they count only if alone."""
        lasting = [each for each in self.resources if not self.keys.has_role(each.labels)]
        return _latest([resource.created for resource in lasting or self.resources])

    def expiry(self) -> float | None:
        leased = [each for each in self.of_kind(CONTAINER) or self.resources if self.keys.expires in each.labels]
        return _latest([self.keys.expiry(each.labels) for each in leased])


class SandboxContainers(NamedTuple):
    """The containers of a usable sandbox."""

    main: Container
    sidecars: list[Resource]

    def with_roles(self, keys: LabelKeys, roles: Iterable[str]) -> list[Resource]:
        return [each for each in self.sidecars if each.labels[keys.role] in roles]

    def as_running(self, keys: LabelKeys) -> SandboxContainers:
        """Return the containers of a stopped sandbox as they were while it ran."""
        roles = keys.stored_settings(self.main.labels).get("helpers", [])
        sidecars = [
            each._replace(state="running") if each.labels[keys.role] in roles else each for each in self.sidecars
        ]
        return SandboxContainers(self.main._replace(state="running", alive=True), sidecars)

    def to_stop(self) -> list[Resource]:
        """Return the containers to stop. One that never started has no process, and its lock may block a stop."""
        return [self.main.resource, *(sidecar for sidecar in self.sidecars if not sidecar.never_started)]


def group_by_sandbox(keys: LabelKeys, resources: Iterable[Resource]) -> list[Sandbox]:
    """Group resources by their id label. One without that label is a sandbox by itself."""
    groups: dict[object, Sandbox] = {}
    for resource in resources:
        name = resource.labels.get(keys.id) or None
        groups.setdefault(name or resource.key, Sandbox(keys, name, [])).resources.append(resource)
    return list(groups.values())


def _latest(times: list[float | None]) -> float | None:
    """Return the latest time, or None if any is unknown, since that one could be the latest."""
    known = [each for each in times if each is not None]
    return max(known) if known and len(known) == len(times) else None
