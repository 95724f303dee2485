"""What a clone costs, in time and in the module's memory."""

import shlex
from functools import partial

from tests.support.controller import task
from tests.support.helper_images import import_helper
from tests.support.outside import PUBLIC, Outside
from tests.support.repositories import Repository

from .growth import peak_memory
from .rig import Rig, Timing, check, compare, shell
from .speed import big_file, small_files

_FILES = 20_000
_COUNT = "find . -path ./.git -prune -o -type f -print | wc -l"


def _repository(rig: Rig, fill: partial[None]) -> None:
    import_helper(rig.lab.client, "proxy")
    repository = Repository(Outside(rig.lab.engine).site / "app.git")
    repository.git("config", "core.compression", "0")
    fill(repository.tree / "src")
    repository.commit({})
    repository.git("repack", "-adq")


def clone(rig: Rig) -> None:
    """The peer clones as deeply, and removes its checkout too."""
    lab, checkout = rig.lab, rig.scratch / "checkout"
    _repository(rig, partial(small_files, count=_FILES))
    git = shlex.join(
        map(str, lab.engine.inside("git", "clone", "-q", "--depth=20", f"http://{PUBLIC}/app.git", checkout))
    )

    def ours() -> Timing:
        timing = rig.play([task("run", **lab.job(_COUNT, git={"repo": "http://git.test/app.git"}))])
        check(rig.results[0]["steps"][0]["stdout"] == str(_FILES) and not lab.left(), "the clone and the teardown")
        return timing

    def peer() -> Timing:
        run = f"docker run --rm -v {checkout}:/src -w /src {lab.image} sh -c '{_COUNT}'"
        timing = rig.play([shell(f"{git} && {run} && rm -rf {checkout}")])
        check(rig.results[0]["stdout"] == str(_FILES), "the clone")
        return timing

    compare(f"a job that clones {_FILES:,} files", ours, peer, 1.3)


def large_clone(rig: Rig) -> None:
    _repository(rig, partial(big_file, megabytes=1000))
    job = rig.lab.job("stat -c %s src/big", git={"repo": "http://git.test/app.git"})
    peak_memory(rig, "a clone of 1 GB", "run", **job)
    check(rig.results[0]["steps"][0]["stdout"] == str(10**9), "the clone")
