# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Stops a container, starts it again or cuts its network, each with a second look."""

from __future__ import annotations

from .._runner.engine import Engine
from .._values.errors import EngineError, Unfit, Untrue
from .._values.objects import Container, Thing
from .._values.report import Report
from .._values.text import one_line
from .inventory import inspect_unless_gone


def stop(engine: Engine, container: Thing) -> Report:
    """No grace, and no cancellation ends it. The stop gets api_timeout, and so does the look after it."""
    report = Report()
    looking = engine.cleanup_phase(2 * engine.api_timeout)
    acting = looking.within(engine.api_timeout)
    refusal: EngineError | None = None
    for halt in (acting.stop, acting.kill):  # Podman stops a paused container only by a kill.
        try:
            halt(container)
        except EngineError as error:
            refusal = refusal or error
        try:
            after = inspect_unless_gone(looking, container)
        except EngineError as error:
            blind = [error]
        else:
            blind = []
            if not (after and after.alive):
                report.changed = report.verified = True
                return report
        if acting.deadline.passed():
            break
    if refusal or not blind:
        words = "the engine said that it was stopped, but it is still running"
        report.record(refusal or Untrue("stop-container", container.name, 204, words))
    report.closing_look(blind)
    report.remaining = [container]
    return report


def restart(engine: Engine, before: Container) -> Report:
    """Starts a stopped container. One that comes back on a network that it had been cut from is stopped again."""
    report = Report()
    with report.catching():
        engine.cleanup_phase().start(before.thing())
        after = engine.cleanup_phase().inspect(before.thing())
        report.changed = report.verified = True
        if not after.alive:
            raise Untrue("start-container", before.name, 204, f"it did not stay up: its state is {after.state}")
        if after.networks - before.networks:
            report.absorb(stop(engine, before.thing()))
            raise Unfit(
                f"The restart put the sandbox back on network {one_line(min(after.networks - before.networks))}."
            )
    return report


def cut_network(engine: Engine, container: Container) -> None:
    for network in sorted(container.networks):
        engine.disconnect(container.thing(), network)
    for network in engine.inspect(container.thing()).networks:
        raise Untrue("disconnect-network", network, 200, "the engine said that it was cut, but it is still connected")
