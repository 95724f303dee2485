"""How memory and time grow with the size of the work, and with what else is on the host."""

import re
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from tests.support import engines
from tests.support.controller import task
from tests.support.proxy import Proxy

from .rig import PAIRS, Rig, Timing, check, compare, show
from .speed import MB, big_file, flood, small_files, weigh

_NOTE_PEAK = "import atexit, shutil; atexit.register(shutil.copyfile, '/proc/self/status', {!r})"


def peak_memory(rig: Rig, title: str, module: str, **params: Any) -> float:
    status = rig.scratch / "status"
    (rig.scratch / "sitecustomize.py").write_text(_NOTE_PEAK.format(str(status)))
    status.unlink(missing_ok=True)
    rig.play([task(module, {"environment": {"PYTHONPATH": str(rig.scratch)}}, **params)])
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", status.read_text())
    show(f"peak MB, {title}", int(kilobytes) * 1024 / MB, 100)
    return int(kilobytes)


def memory(rig: Rig) -> None:
    src, back = rig.scratch / "tree", rig.scratch / "back"
    rig.lab.create()
    peak = partial(peak_memory, rig, name="box")
    peaks = []
    for gigabytes in (1, 10):
        peaks.append(peak(f"{gigabytes} GB of output", "exec", command=flood(1000 * gigabytes)))
        check(rig.results[0]["stdout_bytes"] == gigabytes * 1000 * MB, "the output")
    show("peak for 10 GB over that for 1 GB", peaks[1] / peaks[0], 1.05)
    for title, fill in (
        ("a 2 GB file", partial(big_file, megabytes=2000)),
        ("100,000 files", partial(small_files, count=100_000)),
    ):
        fill(src)
        peak(f"copy of {title}", "copy", src=f"{src}/", dest=title)
        peak(f"fetch of {title}", "fetch", src=f"{title}/", dest=str(back))
        check(weigh(back) == weigh(src), "the files")
        shutil.rmtree(src)
        shutil.rmtree(back)


def many(rig: Rig) -> None:
    """Through a proxy that counts the calls, and less the time of a prune with nothing to do."""

    def prune(count: int) -> float:
        rig.make_sandboxes(count)
        proxy.calls.clear()
        timing = rig.play([task("prune", docker_host=proxy.url)])
        check(len(rig.results[0]["removed"]) == 2 * count and not rig.lab.left(), "an empty engine")
        return timing.tasks

    each, listings = [], []
    with Proxy(rig.lab.engine.directory / "count.sock", rig.lab.engine.socket) as proxy:
        idle = statistics.median(prune(0) for _ in range(PAIRS))
        for count, runs in ((50, PAIRS), (500, 1)):
            each.append((statistics.median(prune(count) for _ in range(runs)) - idle) / count)
            listings.append(len(proxy.seen(r"GET /(containers/json|volumes|networks)(\?|$)")))
    show("prune, time each of 500 over each of 50", each[1] / each[0], 1.3, f"{each[1]:.3f} s beside {each[0]:.3f} s")
    show(
        "prune, listings for 500 over those for 50", listings[1] / listings[0], 1, f"{listings[1]} beside {listings[0]}"
    )


def crowd(rig: Rig) -> None:
    def run(on: Rig, module: str, **params: Any) -> Timing:
        on.lab.create()
        timing = on.play([task(module, name="box", **params)])
        check(bool(on.lab.client.containers(all=True, filters={"label": on.lab.prefix})) == (module == "exec"), module)
        return Timing(timing.tasks, timing.tasks)  # Ansible's start-up would hide a slowdown.

    with engines.Docker() as engine:
        crowded = Rig(engine)
        lab = crowded.lab
        with ThreadPoolExecutor(4) as pool:
            list(
                pool.map(
                    lambda n: lab.container(f"c{n}", {"other": "1"}, volume=lab.volume(f"v{n}", {}), start=False),
                    range(490),
                )
            )
        for number in range(20):
            lab.network(f"n{number}", {})
        check(len(lab.left()) == 1000, "the crowd")
        for module, params in (("exec", {"command": "true"}), ("destroy", {})):
            sides = (partial(run, on, module, **params) for on in (crowded, rig))
            compare(f"{module} among 1,000 objects, over alone", next(sides), next(sides), 1.2, 7)
