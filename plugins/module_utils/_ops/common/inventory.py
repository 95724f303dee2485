# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Looks at the engine: which resources are ours, and who holds them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..._engine.engine import Engine
from ..._model.cache import Generation, cache_labels, generations
from ..._model.errors import EngineError, PreconditionFailed
from ..._model.labels import LabelKeys, has_labels
from ..._model.message import describe_all
from ..._model.outcome import Outcome
from ..._model.resources import CONTAINER, KINDS, NETWORK, VOLUME, Key, Resource
from ..._model.sandbox import Sandbox, SandboxContainers
from .gone import inspect_unless_gone
from .parallel import in_parallel


def list_labelled(
    engine: Engine, kind: str, labels: Mapping[str, str], also: frozenset[str] = frozenset()
) -> list[Resource]:
    """The resources that have `labels`, or an id in `also`. The engine's filter only saves traffic."""
    filters = {} if also else {"label": [f"{key}={value}" for key, value in labels.items()]}
    return [each for each in engine.listing(kind, filters) if has_labels(each.labels, labels) or each.id in also]


class Listing(NamedTuple):
    resources: list[Resource]
    errors: dict[str, EngineError]  # By the kind whose listing failed.

    def require_complete(self) -> list[Resource]:
        for error in self.errors.values():
            raise error
        return self.resources


def list_resources(
    engine: Engine, labels: Mapping[str, str], unlabelled_volumes: frozenset[str] = frozenset()
) -> Listing:
    def list_kind(kind: str) -> list[Resource] | EngineError:
        try:
            return list_labelled(engine, kind, labels, unlabelled_volumes if kind == VOLUME else frozenset())
        except EngineError as error:
            return error

    listing = Listing([], {})
    for kind, listed in zip(KINDS, in_parallel(list_kind, KINDS)):
        if isinstance(listed, EngineError):
            listing.errors[kind] = listed
        else:
            listing.resources.extend(listed)
    return listing


def list_caches(engine: Engine, keys: LabelKeys) -> list[Generation]:
    return generations(keys, list_labelled(engine, VOLUME, cache_labels(keys)))


def holders(engine: Engine, resources: list[Resource]) -> dict[Key, list[Resource]]:
    """Which containers, ours or not and running or not, use each of these volumes and networks."""
    wanted = {(each.kind, handle): each.key for each in resources for handle in (each.id, each.name)}
    by_network = engine.traits.filters_by_network and all(each.kind == NETWORK for each in resources)
    filters = {"network": [handle for _, handle in wanted]} if by_network else {}
    found: dict[Key, list[Resource]] = {}
    for container in engine.listing(CONTAINER, filters) if resources else []:
        for use in container.uses & wanted.keys():
            found.setdefault(wanted[use], []).append(container)
    return found


def containers_of(engine: Engine, sandbox: Sandbox) -> SandboxContainers | None:
    """None if the sandbox has no main container."""
    found = sandbox.main_containers()
    if len(found) > 1:
        raise PreconditionFailed(
            f"Sandbox {sandbox.name} has {len(found)} main containers, and this needs just one: {describe_all(found)}."
        )
    main = inspect_unless_gone(engine, found[0]) if found else None
    return SandboxContainers(main, sandbox.helpers()) if main else None


def find_containers(engine: Engine, keys: LabelKeys, name: str) -> SandboxContainers | None:
    engine.connect()
    return containers_of(engine, Sandbox(keys, name, list_labelled(engine, CONTAINER, keys.identity_labels(name))))


def require_containers(engine: Engine, keys: LabelKeys, name: str) -> SandboxContainers:
    containers = find_containers(engine, keys, name)
    if containers is None:
        raise PreconditionFailed(
            f"No such sandbox: {name}. No main container has the labels {keys.prefix}=1 and {keys.id}={name}."
        )
    return containers


def predict_use(engine: Engine, keys: LabelKeys, name: str) -> Outcome[SandboxContainers | None]:
    """For check mode, in which an earlier task may only have pretended to make the sandbox."""
    outcome = Outcome(find_containers(engine, keys, name), changed=True, verified=True)
    if outcome.value is None:
        outcome.warnings.append(f"Sandbox {name} does not exist yet.")
    return outcome
