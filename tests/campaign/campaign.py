"""Records the calls of a healthy run, repeats the run with a fault at each, and checks against the engine."""

import json
import re
import time
from collections import Counter
from contextlib import suppress

import docker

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
    "slow and cancelled": None,  # The task is cancelled, and the engine hears of the call only seconds later.
    "dropped while the engine acts": None,  # The connection ends, and the engine acts a second later.
}
WAITS = {"api_timeout": 3, "timeout": 8}  # For the faults that only a deadline ends.
HUNG = 50  # Well over what those deadlines add up to, and under the default api_timeout.


_VARYING = re.compile(r"[0-9a-f]{64}|[0-9]{20}-[0-9a-f]{8}|[0-9a-f]{24}|[_-][0-9a-f]{8}(?=\b|_)")
_HEALTHY_CALLS = {}  # By scenario. Each worker records them once.


class CallLog:
    """Each call as (its shape, how many of that shape came before), which is the same in every run."""

    def __init__(self, lab):
        self.calls = []
        self._lab = lab
        self._seen = Counter()

    def note(self, exchange):
        shape = _VARYING.sub("ID", exchange.call.partition("?")[0].replace(self._lab.prefix, "PREFIX"))
        call = shape, self._seen[shape]
        self._seen[shape] += 1
        self.calls.append(call)
        if "label" in exchange.call:  # So that only the client's own check protects the bystanders.
            exchange.target = re.sub(r"filters=[^&]*", "", exchange.target)
        if shape.endswith("/logs"):  # So that how often it is asked does not depend on timing.
            wait_for(lambda: self._keeper_is_settled(exchange.call.split("/")[2]), "the keeper")
        return call

    def _keeper_is_settled(self, container):
        with suppress(docker.errors.APIError):
            seen = self._lab.client.inspect_container(container)
            is_helper = seen["Config"]["Labels"].get(f"{self._lab.prefix}.role") not in (None, "keeper", "step")
            return is_helper or not seen["State"]["Running"] or b"ready" in self._lab.client.logs(container)
        return True


def is_reached(call, runs):
    """Tries `runs` in turn until one makes the call. Each takes the call to aim at, and returns the calls made.

    The disk is measured by the clock, so the recorded run can have had more such calls than any later one. After two
    misses, the aim therefore moves to the last call of the same shape that was made.
    """
    for misses, run in enumerate(runs, 1):
        if call in (made := run(call)):
            return True
        if misses >= 2:
            call = max((each for each in made if each[0] == call[0]), default=call)
    return False


class Campaign:
    """Sandbox `box` stands among objects that no run may touch."""

    def __init__(self, lab, socket):
        self.lab = lab
        self.socket = socket
        lab.container("outsider", {f"{lab.prefix}.id": "box"}, volume=lab.volume("outsider-vol", {lab.prefix: "0"}))
        lab.network("outsider-net", {f"{lab.prefix}.id": "box"})
        self.outsiders = self._states()

    def add_bystander(self):
        self.lab.sandbox("other", expires_in=3600, start=False)
        return self._states()

    def check_bystanders_and_prune(self, bystanders, objects):
        assert bystanders.items() <= self._states(objects).items(), "a bystander changed"
        self.lab.ok("prune")
        self.lab.ok("prune", caches=True)
        assert self._states() == self.outsiders, "a healthy prune did not leave exactly the outsiders"

    def _states(self, objects=None):
        return {key: (entry.get("Id"), entry.get("State")) for key, entry in (objects or self.lab.objects()).items()}


class Faults(Campaign):
    def __init__(self, scenario, socket):
        super().__init__(scenario.lab, socket)
        self.scenario = scenario

    def attack_calls(self, fault, sample=slice(None)):
        """Returns the number of runs with a fault. `sample` picks from the healthy run's calls."""
        kind = type(self.scenario)
        if kind not in _HEALTHY_CALLS:
            calls, result = self._run()
            assert result["failed"] != self.scenario.succeeds, result["msg"]
            _HEALTHY_CALLS[kind] = calls
        calls = _HEALTHY_CALLS[kind][sample] or _HEALTHY_CALLS[kind][-1:]
        for call in calls:
            # On a busy machine the short deadline can come before the call. That run is checked, but does not count.
            runs = (lambda target, extra=extra: self._run(target, fault, extra)[0] for extra in (0, 8, 16, 24, 24))
            assert is_reached(call, runs), f"{fault} at {call} was never reached"
        return len(calls)

    def _run(self, target=None, fault=None, extra_seconds=0):
        """Returns the calls made, and the result."""
        lab, interrupt, log = self.lab, Interrupt(), CallLog(self.lab)
        calls = log.calls
        late = faults.Slow(interrupt) if fault == "slow and cancelled" else faults.ActsLate()

        def intercept(exchange):
            is_target = log.note(exchange) == target
            if is_target and fault == "cancelled":
                interrupt()
            (FAULTS[fault] or late if is_target else Exchange.forward)(exchange)

        bystanders = self.add_bystander()
        waits = {**WAITS, "timeout": WAITS["timeout"] + extra_seconds}
        params = {**(waits if fault in ("hang", "drip") else {}), **self.scenario.prepare()}
        lab.objects()  # It notes the anonymous volumes while they can still be traced.
        with Proxy(self.socket, lab.engine.socket) as proxy:
            proxy.on("", intercept)
            began = time.monotonic()
            result = lab.run(self.scenario.module, interrupt=interrupt, docker_host=proxy.url, **params)
            took = time.monotonic() - began
            was_late = target in calls and not FAULTS[fault]
            assert not was_late or late.landed.wait(HUNG)
        self.socket.unlink()
        try:
            if was_late and fault == "slow and cancelled" and not self.scenario.may_stop_removing:
                assert not result["remaining"], "a slow call was not waited for"
            if "cancelled" in (fault or "") and target in calls[:-3]:  # The last three can be the closing look.
                assert result["cancelled"] or result.get("timed_out"), "the cancellation was ignored"
            self._check(result, took - extra_seconds, bystanders)
        except AssertionError as error:
            raise AssertionError(f"{error}, with {fault} at {target}:\n{json.dumps(result, indent=1)}") from None
        return calls, result

    def _check(self, result, took, bystanders):
        objects = self.lab.objects()
        box = {key: entry for key, entry in objects.items() if key not in bystanders}
        assert took < HUNG, "it outlasted its deadlines"
        assert well_formed(result), "the report is malformed"
        assert result["failed"] or self.scenario.promised(result, box), "a false ok"
        untold = set(self.scenario.owed(result, box)) - {each["name"] for each in result["remaining"]}
        assert not (untold and result["verified"]), f"a leftover is not reported: {untold}"
        self.check_bystanders_and_prune(bystanders, objects)
        assert not self.scenario.command.pids(), "the command survived the prune"


def well_formed(result):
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
