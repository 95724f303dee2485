"""What watching the disk costs, and how far a sandbox gets past a limit before it is stopped."""

import os
import shutil
import statistics
from functools import partial
from pathlib import Path

from tests.support.controller import task
from tests.support.machine import ROOT

from .rig import Rig, Timing, check, compare

MIB = 2**20
MANY_FILES = "for d in $(seq 200); do mkdir $d; (cd $d; seq 1000 | xargs touch); done; find . -type f | wc -l"
FLOOD = "while :; do head -c 20000000 /dev/zero >$((n += 1)); sleep 0.09; done"
UNWATCHED = """
DiskWatch._watch = lambda self: None
DiskWatch._look = lambda *_, **__: None
DiskWatch._look_at_engine = lambda self: False
"""


def watching(rig: Rig) -> None:
    """The peer is the same collection with the watch taken out."""
    watched, unwatched = _copy(rig, "watched", ""), _copy(rig, "unwatched", UNWATCHED)

    def run(collections: Path, script: str, output: str) -> Timing:
        rig.ansible.environment["ANSIBLE_COLLECTIONS_PATH"] = str(collections)
        timing = rig.play([task("run", **rig.lab.job(script))])
        check(rig.results[0]["steps"][0]["stdout"] == output, "the step")
        return timing

    for title, work, must, pairs in (
        ("a short job, beside one unwatched", ("echo done", "done"), 1.01, 15),
        ("200,000 files, beside the same unwatched", (MANY_FILES, "200000"), 1.03, 7),
    ):
        compare(title, partial(run, watched, *work), partial(run, unwatched, *work), must, pairs)


def overrun(rig: Rig) -> None:
    """A job writes about 200 MB a second, past `disk`. What it leaves is measured here, on the engine's disk."""
    over = []
    for _ in range(7):
        rig.play([task("run", **rig.lab.job(FLOOD, name="box", disk="256M", keep="on_failure"))], rc=2)
        check("reached the disk limit" in rig.results[0]["msg"], "the stop")
        volume = Path(rig.lab.client.inspect_volume(f"{rig.lab.prefix}_box_workspace")["Mountpoint"])
        over.append(sum(os.stat(file).st_blocks * 512 for file in (volume / "repo").iterdir()) / MIB - 256)
        rig.lab.clear()
    print(f"{'overrun at 200 MB a second':<44} median {statistics.median(over):.0f} MiB, most {max(over):.0f} MiB")


def _copy(rig: Rig, name: str, addition: str) -> Path:
    collection = rig.scratch / name / "ansible_collections/buildhost/sandbox"
    for part in ("meta", "plugins"):
        shutil.copytree(ROOT / part, collection / part)
    (watch,) = collection.glob("plugins/module_utils/**/*disk/watch.py")
    watch.write_text(watch.read_text() + addition)
    return rig.scratch / name
