# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Brings a sandbox's container up: the workspace, the start, and the proof that its lease is being kept."""

from __future__ import annotations

from .._files.pack import directories
from .._runner.engine import Engine
from .._values.blueprint import Blueprint
from .._values.errors import Refused, Unfit, Untrue
from .._values.lease import READY
from .._values.objects import Container
from .._values.report import Report
from .._values.text import one_line
from .._values.workspace import HOME, REPO, WORK, parts_below
from . import power
from .users import account

_POLL = 0.01


def boot(engine: Engine, container: Container, plan: Blueprint, report: Report) -> None:
    """Each step may be repeated, so one create can finish what another has begun."""
    if container.networks and not plan.bridge:
        report.changed = True
        power.cut_network(engine, container)
    if container.alive:
        return
    report.changed = True
    if container.state in ("created", "configured", "initialized"):
        _prepare_workspace(engine, container, plan.user)
    engine.start(container.thing())
    started = _await_keeper(engine.within(engine.api_timeout), container, plan)
    if started.networks and not plan.bridge:
        power.cut_network(engine, started)


def _prepare_workspace(engine: Engine, container: Container, user: str) -> None:
    owner = account(engine, container.thing(), user)
    names = ["/".join(parts_below(path, WORK)) for path in (REPO, HOME)]
    engine.put_archive(container.thing(), WORK, [directories(names, owner.uid, owner.gid)])
    if not engine.stat(container.thing(), HOME):
        raise Untrue(
            "put-archive", container.name, 200, "the engine said that the workspace was made, but it is not there"
        )


def _await_keeper(engine: Engine, container: Container, plan: Blueprint) -> Container:
    """With an init process a start succeeds whatever the image lacks, so only the keeper's own word counts."""
    wait = _POLL
    while True:
        ready = READY in _last_words(engine, container)
        now = engine.inspect(container.thing())
        if now.state == container.state == "created":
            raise Untrue("start-container", container.name, 204, "the engine said that it was started, but it was not")
        if not now.alive:
            words = one_line(_last_words(engine, container).replace(READY, ""))
            raise Unfit(
                f"The sandbox's container exited at once, with code {now.exit_code}{words and ': ' + words}. "
                f"The image {plan.image} needs /bin/sh, and date and sleep in /bin or /usr/bin."
            )
        if ready:
            return now
        engine.pause(wait)
        wait = min(2 * wait, 0.5)


def _last_words(engine: Engine, container: Container) -> str:
    try:
        return engine.logs(container.thing())
    except Refused:
        if engine.inspect(container.thing()).alive:
            raise
        return ""
