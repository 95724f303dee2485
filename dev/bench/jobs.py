"""What caches, many artifacts, secrets and a derived image cost."""

import os
import random
import shutil
import string
import time
from functools import partial
from pathlib import Path

from tests.support import images
from tests.support.controller import task
from tests.support.machine import sh
from tests.support.trees import contents, plant

from .growth import peak_memory
from .rig import Rig, Timing, check, compare
from .speed import MB, weigh

_FILES, _FILE_SIZE = 50_000, 20_000


def cache(rig: Rig) -> None:
    """Our time is the gap in the main container's events that the restore or the save fills."""
    lab, image = rig.lab, images.import_debian(rig.lab.client)
    fill = (
        f"for n in $(seq {_FILES // 100}); do mkdir -p deps/$n; "
        f"head -c {100 * _FILE_SIZE} /dev/urandom | split -b {_FILE_SIZE} - deps/$n/; done"
    )
    lab.ok("run", **lab.job(fill, image=image, cache=[{"key": "seed", "paths": ["deps"], "save": True}]))
    seed = lab.left()
    (stored,) = [name for name in seed if name.endswith("_data")]

    def require_copy(volume: str) -> None:
        files, size = weigh(Path(lab.client.inspect_volume(volume)["Mountpoint"], "files/repo"))
        check((files, size) == (_FILES, _FILES * _FILE_SIZE), "the copy")

    def discard_copies() -> None:
        for _, name in lab.objects():
            if name not in seed:
                if not name.endswith("_seal"):
                    require_copy(name)
                lab.client.remove_volume(name)

    def job(*, save: bool) -> dict[str, object]:
        entry = {"key": "copy", "fallback_keys": ["seed"], "paths": ["deps"], "save": save}
        return lab.job("sync; find deps -type f | wc -l", name="box", image=image, cache=[entry])

    def ours(start: str, end: str, *, save: bool) -> Timing:
        since = time.time()
        rig.play([task("run", **job(save=save))])
        (result,) = rig.results
        check((result["steps"][0]["stdout"], result["cache"][0]["saved"]) == (str(_FILES), save), "the cache")
        events = lab.client.events(since=f"{since:.9f}", until=f"{time.time():.9f}", decode=True)
        at = {
            event["Action"].partition(":")[0]: event["timeNano"] / 1e9
            for event in events
            if event["Actor"]["Attributes"].get("name") == f"{lab.prefix}_box"
        }
        discard_copies()
        return Timing(at[end] - at[start], at[end] - at[start])

    def peer() -> Timing:
        mounts = f"--volume={stored}:/from:ro", f"--volume={lab.volume('to', {})}:/to"
        os.sync()
        began = time.monotonic()
        docker = "docker", "--host", lab.engine.url
        sh(*docker, "run", "--rm", "--network=none", *mounts, image, "cp", "-a", "/from/files", "/to")
        seconds = time.monotonic() - began
        discard_copies()
        return Timing(seconds, seconds)

    compare("restore of 1 GB in 50,000 files", partial(ours, "start", "exec_create", save=False), peer, 1.25, 3)
    compare("save of 1 GB in 50,000 files", partial(ours, "die", "destroy", save=True), peer, 1.25, 3)
    peak_memory(rig, "restore and save", "run", **job(save=True))
    discard_copies()


def artifacts(rig: Rig) -> None:
    files = {f"out/f{number}": f"{number:08}" * 125 for number in range(100)}
    src, dest = plant(rig.scratch / "src", files), rig.scratch / "dest"

    def run(wanted: list[str]) -> Timing:
        timing = rig.play([task("run", **rig.lab.job("true", src=str(src), artifacts=wanted, dest=str(dest)))])
        check(contents(dest) == files, "the artifacts")
        shutil.rmtree(dest)
        return timing

    compare("100 artifacts", partial(run, list(files)), partial(run, ["out"]), 1.5)


def secrets(rig: Rig) -> None:
    """The output is text like a build's, since zeros would be too easy to search."""
    chance = random.Random(0)

    def word(length: int) -> str:
        return "".join(chance.choices(string.ascii_letters + string.digits, k=length))

    log = "".join(f"[{number}] cc -O2 -c src/{word(12)}.c -o build/{word(12)}.o\n" for number in range(200_000))
    rig.lab.create()
    rig.lab.ok("copy", name="box", src=f"{plant(rig.scratch / 'src', {'log': log[: 10 * MB]})}/", dest=".")

    def run(values: dict[str, str]) -> Timing:
        script = 'for n in $(seq 100); do dd if=log bs=1M; done; echo "$S0" >&2'
        timing = rig.play([task("exec", name="box", shell=script, secrets=values)])
        (result,) = rig.results
        check(result["stdout_bytes"] == 1000 * MB, "our count")
        check(result["stderr"].endswith("********") == bool(values), "the masking")
        return timing

    for length in (40, 12):
        values = {f"S{number}": word(length) for number in range(20)}
        compare(f"1 GB of output, 20 secrets of {length} characters", partial(run, values), partial(run, {}), 2, 3)


def unnamed_user(rig: Rig) -> None:
    """The pair that warms the caches makes the derived images."""

    def run(user: str, name: str) -> Timing:
        timing = rig.play([task("run", **rig.lab.job("whoami", user=user))])
        check(rig.results[0]["steps"][0]["stdout"] == name and not rig.lab.left(), "the name and the teardown")
        return timing

    compare(
        "a job whose user needs a name",
        partial(run, "1000:1000", "sandbox"),
        partial(run, "builder", "builder"),
        1.1,
        7,
    )
