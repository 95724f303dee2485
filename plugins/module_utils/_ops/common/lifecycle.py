# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Stops a sandbox's containers, starts them again or cuts their network, each with a second look."""

from __future__ import annotations

from collections.abc import Sequence

from ..._engine.engine import Engine
from ..._model.errors import EngineError, PreconditionFailed, VerificationFailed
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import Container, Resource
from ..._model.sandbox import SandboxContainers
from ..._model.spec import Limits
from ..._text.display import one_line
from .gone import inspect_unless_gone
from .helpers import LONGEST_WAIT, await_helpers, start_helpers
from .kernel import ask_kernel
from .parallel import in_parallel


def stop(engine: Engine, containers: Sequence[Resource]) -> Outcome[None]:
    """All at once and with no grace. No cancellation ends it."""
    stops = in_parallel(lambda container: _stop_one(engine, container), containers)
    outcome = Outcome(None)
    for each in stops:
        outcome.include(each)
    outcome.verified = all(each.verified for each in stops)
    return outcome


def _stop_one(engine: Engine, container: Resource) -> Outcome[None]:
    """The stop gets api_timeout, and so does the look after it."""
    looking = engine.cleanup_phase(2 * engine.api_timeout)
    acting = looking.within(engine.api_timeout)
    refusal: EngineError | None = None
    for halt in (acting.stop, acting.kill):  # Not every engine can stop a paused container.
        try:
            halt(container)
        except EngineError as error:
            refusal = refusal or error
        try:
            after = inspect_unless_gone(looking, container)
        except EngineError as error:
            look_errors = [error]
        else:
            look_errors = []
            if not (after and after.alive):
                return Outcome(None, changed=True, verified=True)
        if acting.deadline.passed():
            break
    outcome = Outcome(None)
    if refusal or not look_errors:
        words = "the engine said that it was stopped, but it is still running"
        outcome.record(refusal or VerificationFailed("stop-container", container.name, 204, words))
    outcome.conclude(look_errors)
    outcome.remaining = [container]
    return outcome


def restart(
    engine: Engine, keys: LabelKeys, before: SandboxContainers, ready_within: float = LONGEST_WAIT
) -> Outcome[None]:
    """Starts what was running `before` a stop. Unless all of it comes back as it was, it is stopped again."""
    outcome = Outcome(None)
    with outcome.catching(verified_by=PreconditionFailed):
        main = before.main
        helpers = [engine.cleanup_phase().inspect(each) for each in before.helpers if each.state == "running"]
        engine.cleanup_phase().start(main.resource)
        after = engine.cleanup_phase().inspect(main.resource)
        outcome.changed = outcome.verified = True
        if not after.alive:
            words = f"it did not stay up: its state is {after.state}"
            raise VerificationFailed("start-container", main.name, 204, words)
        if regained := after.networks - main.networks:
            raise PreconditionFailed(f"The restart put the sandbox back on network {one_line(min(regained))}.")
        if keys.settings in after.labels:  # One that was made by hand may have no limits, and no shell.
            _require_limits(engine.cleanup_phase(), after)
        start_helpers(engine.cleanup_phase(), keys, helpers)
        if not engine.cancellation.reason:
            await_helpers(engine.next_phase(ready_within), keys, main, helpers)
    if outcome.failed:
        outcome.include(stop(engine, before.to_stop()))
    return outcome


def _require_limits(engine: Engine, main: Container) -> None:
    report, limits = ask_kernel(engine, main.resource), Limits(main.memory, main.cpus, main.pids)
    if objection := report.objection(limits, main.runtime, networked=bool(main.networks)):
        raise PreconditionFailed(f"The sandbox did not come back as it was: {objection}")


def cut_network(engine: Engine, container: Container) -> None:
    """The engine's record has to show the cut, and for a running container the kernel has to as well."""
    if not container.networks:
        return
    for network in sorted(container.networks):
        engine.disconnect(container.resource, network)
    after = engine.inspect(container.resource)
    if after.networks or (after.alive and ask_kernel(engine, container.resource).interface):
        words = "the engine said that it was cut, but it is still connected"
        raise VerificationFailed("disconnect-network", min(after.networks or container.networks), 200, words)
