"""How memory and time grow with the size of the work, and with what else is on the host."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from tests.support import engines
from tests.support.controller import task

from .rig import Rig, Timing, check, compare, show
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


def tenfold(rig: Rig) -> None:
    """A job with ten times as many of one thing may take ten times as long, and no more memory than any other."""
    lab = rig.lab

    def steps(count: int) -> dict[str, Any]:
        return lab.job(*["true"] * count)

    def artifacts(count: int) -> dict[str, Any]:
        names = [f"f{number}" for number in range(count)]
        return lab.job(f"touch {' '.join(names)}", artifacts=names, dest=str(rig.scratch / "dest"))

    def services(count: int) -> dict[str, Any]:
        service = {"image": lab.image, "command": ["sleep", "999"], "ready": "true"}
        return lab.job("true", services=[{"name": f"s{number}", **service} for number in range(count)])

    def caches(count: int) -> dict[str, Any]:
        names = [f"d{number}" for number in range(count)]
        script = f"for name in {' '.join(names)}; do mkdir -p $name; date >$name/f; done"
        return lab.job(script, cache=[{"key": name, "paths": [name], "save": True} for name in names])

    def run(job: dict[str, Any]) -> Timing:
        timing = rig.play([task("run", **job)])
        check(not rig.results[0].get("warnings") and not lab.client.containers(all=True), "a clean job")
        return timing

    for make, usual in ((steps, 10), (artifacts, 10), (services, 2), (caches, 2)):
        few, many, title = make(usual), make(10 * usual), f"{10 * usual} {make.__name__}"
        compare(f"{title}, over {usual}", partial(run, many), partial(run, few), 10, 3)
        peak_memory(rig, f"{usual} {make.__name__}", "run", **few)
        peak_memory(rig, title, "run", **many)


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
