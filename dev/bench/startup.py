"""What each start-up trick saves, in CPU time, which other load on the machine disturbs less than the clock."""

import shutil
import statistics
import sys
from pathlib import Path

from tests.support.controller import task
from tests.support.machine import ROOT

from .rig import Rig, check

PAIRS = 21

ACTION, QUICK_START = "action/sandbox.py", "module_utils/_ansible/quick_start.py"
NOTHING = "lambda *_: __import__('contextlib').nullcontext()"

SAME, OTHER = "python{}.{}".format(*sys.version_info), "another-python"  # Only the first gets bytecode.

# The process that a trick speeds up, the host's Python, a file under plugins/, and a last line that takes it out.
TRICKS = {
    "sending bytecode": ("module", SAME, ACTION, "with_bytecode = lambda script, _: script"),
    "compiling each file once": ("module", OTHER, QUICK_START, "sys.path_hooks.remove(_CompileOnce)"),
    "no collection during imports": ("module", SAME, QUICK_START, "imports_done = gc.enable; gc.enable()"),
    "reusing the packed module": ("worker", OTHER, ACTION, f"reusing_payload = {NOTHING}"),
}

# Each process is timed alone, as the noise of a whole ansible-playbook is larger than what a trick saves.
TIMED_PYTHON = """#!/bin/bash
TIMEFORMAT='%3U %3S'
{{ time {python} "$@" 2>&3; }} 3>&2 2>{scratch}/module
"""
TIMED_ACTION = """
def timed(self, *args, run=ActionModule.run, **kwargs):
    import pathlib, time
    result = run(self, *args, **kwargs)
    pathlib.Path("{scratch}/worker").write_text(str(time.process_time()))
    return result
ActionModule.run = timed
"""


def tricks(rig: Rig) -> None:
    rig.lab.create()
    whole = _copy(rig, "whole")
    for number, (title, (process, python_name, file, undo)) in enumerate(TRICKS.items()):
        python = rig.scratch / python_name
        python.write_text(TIMED_PYTHON.format(python=sys.executable, scratch=rig.scratch))
        python.chmod(0o755)
        rig.ansible.python = str(python)
        without = _copy(rig, f"without-{number}")
        _append(without, file, undo)
        pairs = [
            {side: _cpu_ms(rig, side, process) for side in ((whole, without) if turn % 2 else (without, whole))}
            for turn in range(PAIRS + 1)
        ][1:]  # The first only warms the caches.
        saved = [pair[without] - pair[whole] for pair in pairs]
        low, median, high = statistics.quantiles(saved)
        total = statistics.median(pair[without] for pair in pairs)
        print(
            f"{title:<44} saves {median:.0f} of the {process}'s {total:.0f} ms;",
            f"quartiles {low:.0f} to {high:.0f}; quicker in {sum(each > 0 for each in saved)} of {PAIRS} pairs",
            flush=True,
        )


def _copy(rig: Rig, name: str) -> Path:
    collection = rig.scratch / name / "ansible_collections/buildhost/sandbox"
    for part in ("meta", "plugins"):
        shutil.copytree(ROOT / part, collection / part)
    _append(collection, ACTION, TIMED_ACTION.format(scratch=rig.scratch))
    return collection


def _append(collection: Path, file: str, code: str) -> None:
    with open(collection / "plugins" / file, "a") as source:
        print(code, file=source)


def _cpu_ms(rig: Rig, collection: Path, process: str) -> float:
    home = collection.parents[2]
    run = rig.ansible.play([task("exec", name="box", command="true")], ANSIBLE_COLLECTIONS_PATH=home, ANSIBLE_HOME=home)
    check(run.wait(0).result["rc"] == 0, "exit code")
    record = rig.scratch / process
    seconds = sum(map(float, record.read_text().split()))
    record.unlink()
    return 1000 * seconds
