# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Describes sandboxes. It changes nothing."""

from __future__ import annotations

from typing import Any

from .._runner.engine import Engine
from .._values import lease
from .._values.errors import Refused
from .._values.labels import Labels, Sandbox
from .._values.objects import CONTAINER, KINDS, Container, Thing
from .._values.report import Report
from .._values.units import show_moment
from .anonymous import anonymous_volumes, as_things
from .inventory import in_parallel, inspect_unless_gone, look


def blank() -> Report:
    return Report(sandboxes=None)  # Not an empty list, which would read as "there are none".


def info(engine: Engine, labels: Labels, name: str | None) -> Report:
    report = blank()
    with report.catching():
        report.values["sandboxes"] = descriptions(engine, labels, name)
        report.verified = True
    return report


def descriptions(engine: Engine, labels: Labels, name: str | None) -> list[dict[str, Any]]:
    engine.connect()
    sandboxes = sorted(labels.group(look(engine, labels.marks(name)).whole()), key=lambda each: each.name or "")
    return [each for each in in_parallel(lambda sandbox: _describe(engine, sandbox), sandboxes) if each]


def _describe(engine: Engine, sandbox: Sandbox) -> dict[str, Any] | None:
    containers: list[Container] = []
    anonymous: set[str] = set()
    for listed in sandbox.of(CONTAINER):
        found = _read(
            engine, sandbox.labels, listed, listed.generated_volumes() - {thing.id for thing in sandbox.things}
        )
        if found:
            containers.append(found[0])
            anonymous |= found[1]
        else:
            sandbox.things.remove(listed)
    if not sandbox.things:
        return None
    born, expires = sandbox.born(), sandbox.lease()
    sandbox.things.extend(as_things(anonymous))
    states = {container.state for container in containers}
    return {
        "name": sandbox.name,
        "state": "running"
        if "running" in states
        else "paused"
        if "paused" in states
        else "stopped"
        if states
        else "no-container",
        "image": containers[0].image if containers else None,
        "created": None if born is None else show_moment(born),
        "expires": None if expires is None else show_moment(expires),
        "expired": lease.is_over(expires),
        **{f"{kind}s": [thing.brief() for thing in sandbox.of(kind)] for kind in KINDS},
    }


def _read(engine: Engine, labels: Labels, listed: Thing, generated: set[str]) -> tuple[Container, set[str]] | None:
    """A container and its anonymous volumes, or None if it has gone since the listing."""
    try:
        anonymous = anonymous_volumes(engine, labels, listed, generated).own
    except Refused:
        if inspect_unless_gone(engine, listed):
            raise
        return None
    container = inspect_unless_gone(engine, listed)
    return (container, anonymous) if container else None
