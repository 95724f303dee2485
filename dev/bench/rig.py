"""What every row needs: a private engine, real Ansible, and pairs of timed runs."""

import json
import math
import os
import select
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from tests.support import engines, images
from tests.support.controller import COLLECTION, Controller
from tests.support.lab import Lab

PAIRS = 5

Tasks = list[dict[str, Any]]


class Timing(NamedTuple):
    whole: float  # From the start of ansible-playbook to its end.
    tasks: float  # Less Ansible's own start-up.


class Rig:
    seconds_for_pairs = math.inf  # After this long, a comparison starts no further pair.

    def __init__(self, engine: engines.Docker) -> None:
        self.scratch: Path = engine.directory / "scratch"
        (self.scratch / "ansible").mkdir(parents=True)
        self.lab = Lab(engine, images.import_busybox(engine.client(), "bench"))
        self.ansible = Controller(
            self.scratch / "ansible", Path(sys.executable).parent, sys.executable, self.lab.options
        )
        self.ansible.environment["DOCKER_HOST"] = engine.url
        self.results: list[dict[str, Any]] = []  # Those of the last play.
        self.output = ""
        self.began = 0.0

    def play(self, tasks: Tasks, rc: int = 0, *flags: object, hosts: str = "localhost") -> Timing:
        os.sync()  # So that no run pays for the writes of the one before.
        self.began = time.monotonic()
        run = self.ansible.play(tasks, *flags, hosts=hosts)
        wait_for_exit(run.process.pid)
        whole = time.monotonic() - self.began
        self.results, self.output = run.wait(rc).results, run.output
        return Timing(whole, sum(result["seconds"] for result in self.results))

    def playbook(self, name: str, inventory: object = "localhost,", **variables: object) -> Timing:
        """Runs a playbook of the collection. Its variables are given without their prefix."""
        given = json.dumps({f"sandbox_{name}_{key}": value for key, value in variables.items()})
        os.sync()
        began = time.monotonic()
        run = self.ansible.playbook(f"{COLLECTION}.{name}", "-i", inventory, "-c", "local", "-e", given)
        wait_for_exit(run.process.pid)
        seconds = time.monotonic() - began
        self.output = run.wait(0).output
        return Timing(seconds, seconds)

    def make_sandboxes(self, count: int) -> None:
        """Running ones, each a container and a volume."""
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: self.lab.sandbox(f"box{number}"), range(count)))
        check(len(self.lab.client.containers()) == count, "starting the sandboxes")


def wait_for_exit(pid: int) -> None:
    """Exact, where Popen.wait with a timeout polls."""
    fd = os.pidfd_open(pid)
    ended, _, _ = select.select([fd], [], [], 600)
    os.close(fd)
    check(ended, "a process did not end")


def shell(script: str) -> dict[str, Any]:
    return {"ansible.builtin.shell": script}


def check(condition: object, what: str) -> None:
    if not condition:
        raise RuntimeError(f"The work was not done: {what}")


def _pairs(ours: Callable[[], Timing], peer: Callable[[], Timing], pairs: int) -> list[tuple[Timing, Timing]]:
    """Who goes first alternates, after one pair that only warms the caches."""
    timed = []
    began = time.monotonic()
    for number in range(pairs + 1):
        if number > 1 and time.monotonic() - began > Rig.seconds_for_pairs:
            break
        timings = {side: side() for side in ((ours, peer) if number % 2 else (peer, ours))}
        timed.append((timings[ours], timings[peer]))
    return timed[1:]


def show_difference(title: str, ours: Callable[[], Timing], peer: Callable[[], Timing], must: float) -> None:
    added = [a.whole - b.whole for a, b in _pairs(ours, peer, PAIRS)]
    show(title, statistics.median(added), must, f"{len(added)} pairs, {min(added):.2f} to {max(added):.2f}")


def compare(
    title: str, ours: Callable[[], Timing], peer: Callable[[], Timing], must: float, pairs: int = PAIRS
) -> None:
    """Prints the median of the pairs' ratios."""
    timed = _pairs(ours, peer, pairs)
    ratios = [a.whole / b.whole for a, b in timed]
    seconds = (statistics.median(pair[side].whole for pair in timed) for side in (0, 1))
    tasks_only = statistics.median(a.tasks / b.tasks for a, b in timed)
    detail = "{:.3g} s beside {:.3g} s".format(*seconds)
    show(
        title,
        statistics.median(ratios),
        must,
        f"{detail}; {len(ratios)} pairs, {min(ratios):.2f} to {max(ratios):.2f}; tasks only {tasks_only:.2f}",
    )


def show(title: str, figure: float, must: float, detail: str = "") -> None:
    print(f"{title:<44} {figure:6.2f}  {'meets' if figure <= must else 'MISSES'} {must:<5g} {detail}", flush=True)
