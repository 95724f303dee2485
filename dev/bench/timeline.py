"""Where the time of one job goes: Ansible's start, the module's, and each engine call that takes long."""

import json
from collections.abc import Callable

from tests.support.trees import plant

from .rig import Rig, Timing, check

_LONG = 0.05

# Each engine call is a thread, whose target is a method of its Call.
_NOTE_CALLS = """
import atexit, json, sys, threading, time
def note(began, what):
    with open({log!r}, "a") as log:
        print(json.dumps([began, time.monotonic() - began, what]), file=log)
def timed(thread, run=threading.Thread.run):
    began, call = time.monotonic(), getattr(thread._target, "__self__", None)
    run(thread)
    if hasattr(call, "op"):
        note(began, call.op + " " + call.ref.rpartition("_")[2])
if "AnsiballZ" in sys.argv[0]:
    note(time.monotonic(), "the module starts")
    atexit.register(lambda: note(time.monotonic(), "the module ends"))
    threading.Thread.run = timed
"""


def show_timeline(rig: Rig, job: Callable[[], Timing]) -> None:
    site = rig.scratch / "timeline"
    plant(site, {"sitecustomize.py": _NOTE_CALLS.format(log=str(site / "log"))})
    rig.ansible.environment["PYTHONPATH"] = str(site)
    whole = job().whole
    del rig.ansible.environment["PYTHONPATH"]
    start, *calls, end = sorted(map(json.loads, (site / "log").read_text().splitlines()))
    check(calls, "the timeline")
    for began, seconds, what in [start, calls[0], *(call for call in calls[1:] if call[1] >= _LONG), end]:
        print(f"  {began - rig.began:5.2f} s {1000 * seconds:5.0f} ms  {what}")
    print(f"  {whole:5.2f} s{'':10} the play ends, after {len(calls)} engine calls", flush=True)
