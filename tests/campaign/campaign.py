"""Records the calls of a healthy run, repeats the run with a fault at each, and checks against the engine."""

import json
import re
import time
from collections import Counter

from tests.support import proxy as faults
from tests.support.machine import wait_for
from tests.support.modules import Interrupt
from tests.support.proxy import Exchange, Proxy

FAULTS = {
    "500": faults.refuse(500),
    "404": faults.refuse(404),
    "409": faults.refuse(409),
    "hang": faults.hang,
    "drip": faults.drip,
    "dropped before": faults.drop,
    "dropped after": faults.drop_after,
    "malformed": faults.garble,
    "did nothing": faults.lie,
    "cancelled": Exchange.forward,
}
WAITS = {"api_timeout": 3, "timeout": 8}  # For the faults that only a deadline ends.
HUNG = 50  # Well over what those deadlines add up to, and under the default api_timeout.


class Campaign:
    def __init__(self, scenario, socket):
        self.scenario = scenario
        self.lab = lab = scenario.lab
        self.socket = socket
        lab.container("outsider", {f"{lab.prefix}.id": "box"}, volume=lab.volume("outsider-vol", {lab.prefix: "0"}))
        lab.network("outsider-net", {f"{lab.prefix}.id": "box"})
        self.outsiders = self._states()

    def attack_calls(self, fault, sample=slice(None)):
        """Returns the number of runs with a fault. `sample` picks from the healthy run's calls."""
        calls, result = self._run()
        assert result["failed"] != self.scenario.succeeds, result["msg"]
        calls = calls[sample] or calls[-1:]
        for call in calls:
            # On a busy machine an earlier call may miss its short deadline. That run is checked, but does not count.
            assert any(call in self._run(call, fault)[0] for _ in range(4)), f"{fault} at {call} was never reached"
        return len(calls)

    def _run(self, target=None, fault=None):
        """Returns the calls made, each as (its shape, how many of that shape came before), and the result."""
        lab, interrupt, seen, calls = self.lab, Interrupt(), Counter(), []

        def intercept(exchange):
            shape = re.sub(r"[0-9a-f]{64}|_[0-9a-f]{8}\b", "ID", exchange.call.partition("?")[0])
            call = shape, seen[shape]
            seen[shape] += 1
            calls.append(call)
            if "label" in exchange.call:  # So that only the client's own check protects the bystanders.
                exchange.target = re.sub(r"filters=[^&]*", "", exchange.target)
            if shape.endswith("/logs"):  # So that how often it is asked does not depend on timing.
                wait_for(lambda: self._keeper_is_settled(exchange.call.split("/")[2]), "the keeper")
            if call == target and fault == "cancelled":
                interrupt()
            (FAULTS[fault] if call == target else Exchange.forward)(exchange)

        lab.sandbox("other", expires_in=3600, start=False)
        bystanders = self._states()
        params = {**(WAITS if fault in ("hang", "drip") else {}), **self.scenario.prepare()}
        lab.objects()  # It notes the anonymous volumes while they can still be traced.
        with Proxy(self.socket, lab.engine.socket) as proxy:
            proxy.on("", intercept)
            began = time.monotonic()
            result = lab.run(self.scenario.module, interrupt=interrupt, docker_host=proxy.url, **params)
            took = time.monotonic() - began
        self.socket.unlink()
        try:
            if fault == "cancelled" and target in calls[:-3]:  # The last three can be the closing look.
                assert result["cancelled"] or result.get("timed_out"), "the cancellation was ignored"
            self._check(result, took, bystanders)
        except AssertionError as error:
            raise AssertionError(f"{error}, with {fault} at {target}:\n{json.dumps(result, indent=1)}") from None
        return calls, result

    def _check(self, result, took, bystanders):
        objects = self.lab.objects()
        box = {key: entry for key, entry in objects.items() if key not in bystanders}
        assert took < HUNG, "it outlasted its deadlines"
        assert _well_formed(result), "the report is malformed"
        assert result["failed"] or self.scenario.promised(result, box), "a false ok"
        untold = set(self.scenario.owed(result, box)) - {each["name"] for each in result["remaining"]}
        assert not (untold and result["verified"]), f"a leftover is not reported: {untold}"
        assert bystanders.items() <= self._states(objects).items(), "a bystander changed"
        self.lab.ok("prune")
        assert self._states() == self.outsiders, "a healthy prune did not leave exactly the outsiders"
        assert not self.scenario.command.pids(), "the command survived the prune"

    def _states(self, objects=None):
        return {key: (entry.get("Id"), entry.get("State")) for key, entry in (objects or self.lab.objects()).items()}

    def _keeper_is_settled(self, container):
        return self.lab.state(container) != "running" or b"ready" in self.lab.client.logs(container)


def _well_formed(result):
    failures = result["failures"]
    return (
        all(isinstance(result[key], bool) for key in ("changed", "verified", "cancelled"))
        and len(failures) == min(25, result["failure_count"])
        and all(each.keys() == {"op", "ref", "code", "message", "timed_out"} for each in failures)
        and all(each["timed_out"] == (each["code"] == 124) and 0 < len(each["message"]) <= 300 for each in failures)
        and all(each.keys() == {"kind", "id", "name"} for each in result["remaining"])
        and result["failed"] >= bool(failures or result["remaining"] or not result["verified"])
        and result["failed"] == bool(result["msg"])
    )
