# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Looks at the engine: which objects are ours, and who holds them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from .._runner.engine import Engine
from .._values.errors import EngineError, Refused, Unfit, is_missing
from .._values.labels import Labels, carries
from .._values.message import describe_all
from .._values.objects import CONTAINER, KINDS, NETWORK, VOLUME, Container, Key, Thing
from .._values.report import Report

T = TypeVar("T")
U = TypeVar("U")

_WORKERS = 16


def in_parallel(work: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """The pool cannot get stuck, because its threads only wait on calls that have deadlines."""
    with ThreadPoolExecutor(_WORKERS) as pool:
        return list(pool.map(work, items))


def marked(engine: Engine, kind: str, marks: Mapping[str, str], also: frozenset[str] = frozenset()) -> list[Thing]:
    """The objects that carry `marks`, or have an id in `also`. The engine's filter only saves traffic."""
    filters = {} if also else {"label": [f"{key}={value}" for key, value in marks.items()]}
    return [thing for thing in engine.listing(kind, filters) if carries(thing.labels, marks) or thing.id in also]


class Look(NamedTuple):
    things: list[Thing]
    errors: dict[str, EngineError]  # By the kind whose listing failed.

    def whole(self) -> list[Thing]:
        for error in self.errors.values():
            raise error
        return self.things


def look(engine: Engine, marks: Mapping[str, str], unlabelled_volumes: frozenset[str] = frozenset()) -> Look:
    def listing(kind: str) -> list[Thing] | EngineError:
        try:
            return marked(engine, kind, marks, unlabelled_volumes if kind == VOLUME else frozenset())
        except EngineError as error:
            return error

    found = Look([], {})
    for kind, listed in zip(KINDS, in_parallel(listing, KINDS)):
        if isinstance(listed, EngineError):
            found.errors[kind] = listed
        else:
            found.things.extend(listed)
    return found


def holders(engine: Engine, things: list[Thing]) -> dict[Key, list[Thing]]:
    """Which containers, ours or not and running or not, use each of these volumes and networks."""
    wanted = {(thing.kind, handle): thing.key for thing in things for handle in (thing.id, thing.name)}
    only_networks = all(thing.kind == NETWORK for thing in things) and not engine.endpoint.podman
    filters = {"network": [handle for _, handle in wanted]} if only_networks else {}
    found: dict[Key, list[Thing]] = {}
    for container in engine.listing(CONTAINER, filters) if things else []:
        for use in container.uses & wanted.keys():
            found.setdefault(wanted[use], []).append(container)
    return found


def inspect_unless_gone(engine: Engine, container: Thing) -> Container | None:
    """A 404 can come from something in front of the engine, so a listing has to confirm it."""
    try:
        return engine.inspect(container)
    except Refused as error:
        if is_missing(error) and all(
            each.id != container.id for each in engine.listing(CONTAINER, {"id": [container.id]})
        ):
            return None
        raise


def sole_container(engine: Engine, name: str, found: list[Thing]) -> Container | None:
    if len(found) > 1:
        raise Unfit(f"Sandbox {name} has {len(found)} containers, and this needs just one: {describe_all(found)}.")
    return inspect_unless_gone(engine, found[0]) if found else None


def the_container(engine: Engine, labels: Labels, name: str, report: Report, check_mode: bool) -> Container | None:
    """Check mode predicts a change, and may get None: an earlier task may only have pretended to make the sandbox."""
    engine.connect()
    container = sole_container(engine, name, marked(engine, CONTAINER, labels.marks(name)))
    if check_mode:
        report.changed = report.verified = True
        report.warnings += [] if container else [f"Sandbox {name} does not exist yet."]
    elif container is None:
        raise Unfit(f"No such sandbox: {name}. No container has the labels {labels.prefix}=1 and {labels.id}={name}.")
    return container
