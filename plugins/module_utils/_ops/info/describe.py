# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Describes sandboxes. It changes nothing."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._engine.engine import Engine
from ..._model import lease
from ..._model.cache import current
from ..._model.errors import Refused
from ..._model.labels import LabelKeys, has_labels
from ..._model.outcome import Outcome
from ..._model.proxy import PROXY
from ..._model.resources import CONTAINER, LIVE_STATES, NETWORK, VOLUME, Resource
from ..._model.sandbox import Sandbox, group_by_sandbox
from ..._model.services import service_name
from ..._model.units import format_timestamp
from ..common.anonymous_volumes import anonymous_volumes, as_volumes
from ..common.gone import inspect_unless_gone
from ..common.inventory import list_caches, list_resources
from ..common.parallel import in_parallel


@dataclass
class ServiceInfo:
    name: str
    state: str


@dataclass
class SandboxInfo:
    name: str | None
    state: str
    image: str | None
    created: str | None
    expires: str | None
    expired: bool
    labels: dict[str, str]
    allow: list[str]
    services: list[ServiceInfo]
    containers: list[Resource]
    volumes: list[Resource]
    networks: list[Resource]


@dataclass
class CacheInfo:
    key: str
    saved: str | None
    volumes: list[Resource]


@dataclass
class InfoResult:
    # Not empty lists, which would read as "there are none".
    sandboxes: list[SandboxInfo] | None = None
    caches: list[CacheInfo] | None = None


def info(engine: Engine, keys: LabelKeys, name: str | None, labels: dict[str, str]) -> Outcome[InfoResult]:
    outcome = Outcome(InfoResult())
    with outcome.catching():
        sandboxes = [each for each in describe_sandboxes(engine, keys, name) if has_labels(each.labels, labels)]
        caches = [
            CacheInfo(key, None if each.saved is None else format_timestamp(each.saved), list(each.parts.values()))
            for key, each in sorted(current(list_caches(engine, keys)).items())
        ]
        outcome.value, outcome.verified = InfoResult(sandboxes, caches), True
    return outcome


def describe_sandboxes(engine: Engine, keys: LabelKeys, name: str | None) -> list[SandboxInfo]:
    engine.connect()
    resources = list_resources(engine, keys.identity_labels(name)).require_complete()
    sandboxes = sorted(group_by_sandbox(keys, resources), key=lambda each: each.name or "")
    return [each for each in in_parallel(lambda sandbox: _describe(engine, sandbox), sandboxes) if each]


def _describe(engine: Engine, listed: Sandbox) -> SandboxInfo | None:
    anonymous = {each.id: _own_volumes(engine, listed, each) for each in listed.of_kind(CONTAINER)}
    images = {each.id: _image(engine, listed.keys, each) for each in listed.main_containers()}
    gone = {key for key, found in (*anonymous.items(), *images.items()) if found is None}
    sandbox = listed._replace(resources=[each for each in listed.resources if each.id not in gone])
    if not sandbox.resources:
        return None
    mains = sandbox.main_containers()
    volumes = {name for key, names in anonymous.items() if key not in gone for name in names or ()}
    created, expiry = sandbox.created(), sandbox.expiry()
    helpers = {each.labels[sandbox.keys.role]: each for each in sandbox.helpers()}
    stored = sandbox.keys.stored_settings(mains[0].labels) if mains else {}
    return SandboxInfo(
        name=sandbox.name,
        state=_state(mains),
        image=images[mains[0].id] if mains else None,
        created=None if created is None else format_timestamp(created),
        expires=None if expiry is None else format_timestamp(expiry),
        expired=lease.has_expired(expiry),
        labels=_own_labels(sandbox.keys, (mains or sandbox.resources)[0].labels),
        allow=stored.get("allow", []) if PROXY in helpers else [],
        services=[
            ServiceInfo(name, _state([helpers[role]])) for role in sorted(helpers) if (name := service_name(role))
        ],
        containers=sandbox.main_containers() + sandbox.helpers(),
        volumes=sandbox.of_kind(VOLUME) + as_volumes(volumes),
        networks=sandbox.of_kind(NETWORK),
    )


def _own_labels(keys: LabelKeys, labels: dict[str, str]) -> dict[str, str]:
    """The user's. A container also has those of its image, which only sandbox_create's record tells apart."""
    given = keys.stored_settings(labels).get("labels", labels)
    return {key: value for key, value in labels.items() if key in given and not keys.is_reserved(key)}


def _image(engine: Engine, keys: LabelKeys, container: Resource) -> str | None:
    """None if the container has gone. The listing is preferred, as it waits for no container's lock."""
    if named := keys.stored_settings(container.labels).get("image"):
        return str(named)
    if not re.fullmatch(r"(sha256:)?[0-9a-f]*", container.image):
        return container.image
    inspected = inspect_unless_gone(engine, container)
    return inspected.image if inspected else None


def _state(mains: list[Resource]) -> str:
    live = {container.state for container in mains if container.state in LIVE_STATES}
    return "paused" if live == {"paused"} else "running" if live else "stopped" if mains else "no-container"


def _own_volumes(engine: Engine, sandbox: Sandbox, container: Resource) -> set[str] | None:
    """The container's anonymous volumes, or None if it has gone since the listing."""
    try:
        return anonymous_volumes(engine, sandbox.keys, container, sandbox.resources).own
    except Refused:
        if inspect_unless_gone(engine, container):
            raise
        return None
