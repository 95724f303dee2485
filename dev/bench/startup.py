"""What each start-up trick saves, in CPU time, which other load on the machine disturbs less than the clock."""

import resource
import shutil
import statistics
from pathlib import Path

from tests.support.controller import task
from tests.support.machine import ROOT

from .rig import Rig, check

PAIRS = 21

# A file under plugins/, and the line at its end that takes the trick out.
QUICK_START = "module_utils/_ansible/quick_start.py"
TRICKS = {
    "compiling each file once": (QUICK_START, "sys.path_hooks.remove(_CompileOnce)"),
    "no collection during imports": (QUICK_START, "imports_done = gc.enable; gc.enable()"),
    "no collection during packing": ("action/sandbox.py", "del ActionModule._configure_module"),
}


def tricks(rig: Rig) -> None:
    rig.lab.create()
    whole = _copy(rig.scratch / "whole")
    for number, (title, (file, undo)) in enumerate(TRICKS.items()):
        without = _copy(rig.scratch / f"without-{number}")
        with open(without / "ansible_collections/buildhost/sandbox/plugins" / file, "a") as source:
            print(undo, file=source)
        pairs = [
            {side: _cpu_seconds(rig, side) for side in ((whole, without) if turn % 2 else (without, whole))}
            for turn in range(PAIRS + 1)
        ][1:]  # The first only warms the caches.
        saved = [1000 * (pair[without] - pair[whole]) for pair in pairs]
        low, median, high = statistics.quantiles(saved)
        print(
            f"{title:<44} saves {median:.0f} ms of {statistics.median(1000 * pair[without] for pair in pairs):.0f};",
            f"quartiles {low:.0f} to {high:.0f}; quicker in {sum(each > 0 for each in saved)} of {PAIRS} pairs",
            flush=True,
        )


def _copy(collections: Path) -> Path:
    for part in ("meta", "plugins"):
        shutil.copytree(ROOT / part, collections / "ansible_collections/buildhost/sandbox" / part)
    return collections


def _cpu_seconds(rig: Rig, collections: Path) -> float:
    """User and system time of ansible-playbook, its worker and the module. The engine's is not counted."""
    rig.ansible.environment["ANSIBLE_COLLECTIONS_PATH"] = str(collections)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = rig.ansible.play([task("exec", name="box", command="true")]).wait(0).result
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    check(result["rc"] == 0, "exit code")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
