"""At each call of a save or a restore: a kill, another save, or a prune. A reader then gets a whole cache or none."""

import os
import re
import signal
from contextlib import suppress

import pytest

from tests.integration.test_caches import READ, entry, read, saving
from tests.support.machine import wait_for
from tests.support.modules import Interrupt, ModuleDied
from tests.support.proxy import Exchange, Proxy

pytestmark = [pytest.mark.root, pytest.mark.timeout(1800)]

# The first call of each, and the last.
STRETCHES = {
    "save": (r"POST /volumes/create", r"DELETE /volumes/\w+_cache_.*_data"),
    "restore": (r"POST /containers/create.*_cache", r"DELETE /containers"),
}


def run_with(lab, socket, stretch, action=None, at=None):
    """Runs a job, with `action` before the call numbered `at`. Returns its result, and the calls of that stretch."""
    first, last = STRETCHES[stretch]
    job = saving(lab, "new") if stretch == "save" else lab.job(READ, cache=entry())
    calls, module, result, steps_seen = [], Interrupt(), None, []

    def intercept(exchange):
        steps_seen.extend(re.findall("POST /exec", exchange.call))
        has_begun = calls or (re.match(first, exchange.call) and bool(steps_seen) == (stretch == "save"))
        if has_begun and not (calls and re.match(last, calls[-1])):
            calls.append(exchange.call)
            if len(calls) - 1 == at:
                action(module)
        Exchange.forward(exchange)

    with Proxy(socket, lab.engine.socket) as proxy:
        proxy.on("", intercept)
        with suppress(ModuleDied):
            result = lab.run("run", **job, docker_host=proxy.url, api_timeout=20, interrupt=module)
        wait_for(lambda: not [name for name in lab.left() if "_job-" in name], "the sandbox to go")
        wait_for(lambda: result or not is_half_saved(lab), "the watchdog to remove half a save")
    socket.unlink()
    return result, calls


def is_half_saved(lab):
    newest = max((name for name in lab.left() if "_cache_" in name), default="")
    return newest.endswith("_data")


@pytest.mark.parametrize(
    ("stretch", "other", "readable"),
    [
        ("save", "kill", {"old old", "new new"}),
        ("save", "save", {"other other"}),
        ("save", "read", {"new new"}),
        ("save", "prune", {"", "new new"}),
        ("restore", "save", {"other other"}),
        ("restore", "prune", {"", "old old"}),
    ],
)
def test_a_cache_is_whole_or_absent(lab, sockets, request, record_property, stretch, other, readable):
    beside = []
    actions = {
        "kill": lambda module: beside.append(os.kill(module.pid, signal.SIGKILL)),
        "save": lambda _: beside.append(lab.ok("run", **saving(lab, "other"))["cache"][0]["saved"]),
        "read": lambda _: beside.append(read(lab) in ("old old", "new new")),
        "prune": lambda _: beside.append(lab.ok("prune", caches=True)["verified"]),
    }
    lab.ok("run", **saving(lab, "old"))
    _, calls = run_with(lab, sockets / "held.sock", stretch)
    step = request.config.getoption("--sample")
    chosen = range(list(actions).index(other) % step, len(calls), step)
    for at in chosen:
        beside.clear()
        lab.ok("run", **saving(lab, "old"))
        result, _ = run_with(lab, sockets / "held.sock", stretch, actions[other], at)
        where = f"{other} at {calls[at]}: {result}"
        assert beside == [None if other == "kill" else True], where
        assert (result is None) if other == "kill" else not result["failed"], where
        if stretch == "restore":
            restored = bool(result["cache"][0]["restored_from"])
            assert result["steps"][0]["stdout"] in ({"old old", "other other"} if restored else {""}), where
            assert restored or other == "prune", where
        assert read(lab) in readable, where
        lab.ok("prune", caches=True)
        assert lab.left() == [], where
    record_property("runs", len(chosen))
