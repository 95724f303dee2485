# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Starts a sandbox's lasting helpers together, waits until they are ready, and tells which of them have died."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ..._engine.deadline import Deadline
from ..._engine.engine import Engine
from ..._model import proxy
from ..._model.errors import EngineError, PreconditionFailed, Refused, TimedOut, VerificationFailed
from ..._model.labels import LabelKeys
from ..._model.resources import KILLED, Container, Resource
from ..._model.services import describe_helper
from ..._model.spec import Readiness
from ..._text.excerpt import last_lines
from .kernel import survey
from .parallel import in_parallel

LONGEST_WAIT = 3600  # The most that ready_timeout may be.
_LINES_SHOWN = 15
_NO_LOOPBACK = (
    "The sandbox's loopback is down, so its services cannot be reached. Podman leaves it so when it restarts a "
    "sandbox whose bridge network was cut. Use allow in place of network: bridge, or make the sandbox anew."
)


def start_helpers(engine: Engine, keys: LabelKeys, helpers: list[Container]) -> None:
    """Each after those whose namespaces it shares."""
    started: list[Container] = []
    while helpers:
        waiting = {ref for each in helpers for ref in (each.id, each.name)}
        batch = [each for each in helpers if not each.joins & waiting] or helpers
        try:
            in_parallel(lambda helper: engine.start(helper.resource), batch)
        except Refused:  # The cause may be that there is nothing left to share.
            if started:
                engine.pause(0.5)
                _require_alive(engine, keys, started)
            raise
        started += batch
        helpers = [each for each in helpers if each not in batch]


def await_helpers(engine: Engine, keys: LabelKeys, main: Container, helpers: list[Container]) -> None:
    """For those that sandbox_create has made, the kernel also has to show them among the main container's processes."""
    stored = keys.stored_settings(main.labels).get("helpers", {})
    began, pause = Deadline(0), 0.05
    pending = {each.id: (each, Readiness(**stored.get(each.labels[keys.role], {}))) for each in helpers}
    seen = None
    while pending:
        patience = min(ready.timeout for _, ready in pending.values()) - began.overdue_by()
        try:
            waiting = engine.within(max(patience, 0))
            ports = [group for _, ready in pending.values() for group in ready.ports]
            seen = survey(waiting, main.resource, ports) if stored and (ports or not seen) else seen
            passed = in_parallel(lambda each: _passes(waiting, *each), list(pending.values()))  # noqa: B023
        except TimedOut:
            if not waiting.deadline.passed() or engine.deadline.passed():
                raise
            passed = [False] * len(pending)
        if seen and seen.loopback_down:
            raise PreconditionFailed(_NO_LOOPBACK)
        _require_alive(engine, keys, helpers)
        for (helper, ready), has_passed in zip(list(pending.values()), passed):
            if has_passed and (not seen or seen.listens(ready.ports)):
                del pending[helper.id]
            elif began.overdue_by() >= ready.timeout:
                what = f"was not ready in {ready.timeout:g} s: {_awaited(ready)}"
                raise PreconditionFailed(_report(engine, keys, helper, what))
        if pending and not ports:
            engine.pause(pause)
            pause = min(1.5 * pause, 1)
    for helper in helpers:
        is_ours = helper.labels[keys.role] in stored and helper.user.partition(":")[0].isdecimal()
        if is_ours and seen and int(helper.user.partition(":")[0]) not in seen.uids:
            words = "the engine said that it shares the sandbox's processes, but the lease would not end it"
            raise VerificationFailed("start-container", helper.name, 204, words)


def _awaited(ready: Readiness) -> str:
    if ready.argv:
        return "its ready command did not succeed"
    return f"nothing listens on port {' or '.join(str(port) for group in ready.ports for port in group)}"


def _require_alive(engine: Engine, keys: LabelKeys, helpers: list[Container]) -> None:
    for helper in in_parallel(engine.inspect, [each.resource for each in helpers]):
        if not helper.alive:
            raise PreconditionFailed(_report(engine, keys, helper, f"exited with code {helper.exit_code}"))


def _passes(engine: Engine, helper: Container, ready: Readiness) -> bool:
    if not ready.argv:
        return True
    try:
        # Not every tool heeds no_proxy.
        direct = {name: "" for name, value in helper.env.items() if value == proxy.URL}
        exec_id = engine.create_exec(helper.resource, list(ready.argv), direct, helper.user, helper.workdir, False)
        engine.run_exec(helper.resource, exec_id, None, lambda *_: None)
        return engine.inspect_exec(helper.resource, exec_id).code == 0
    except Refused:
        if engine.inspect(helper.resource).alive:
            raise
        return False


def dead_helpers(
    engine: Engine, keys: LabelKeys, helpers: list[Resource], sensitive: Sequence[str], *, after_stop: bool
) -> dict[str, str]:
    """A report for each role that has ended by itself. It only explains, so it never fails."""
    reports = {}
    with suppress(EngineError):
        for helper in in_parallel(engine.inspect, helpers):
            if not helper.alive and (helper.out_of_memory or not (after_stop and helper.exit_code == KILLED)):
                what = "ran out of memory" if helper.out_of_memory else "died"
                what += f" during the job, with code {helper.exit_code}"
                reports[helper.labels[keys.role]] = _report(engine, keys, helper, what, sensitive)
    return reports


def _report(engine: Engine, keys: LabelKeys, helper: Container, what: str, sensitive: Sequence[str] = ()) -> str:
    name, lines = describe_helper(helper.labels[keys.role]), []
    with suppress(EngineError):
        private = [value for key, value in helper.env.items() if key in helper.labels.get(keys.env, "").split("=")]
        lines = last_lines(engine.logs(helper.resource), _LINES_SHOWN, [*private, *sensitive])
    return "\n".join([f"The {name} {what}.", *(f"  {name.split()[-1]}| {line}" for line in lines)])
