"""With no option set, a job is stopped before it fills the engine's disk, which here is a file system of its own."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support import engines, images
from tests.support.lab import Lab
from tests.support.machine import wait_for
from tests.support.small_disk import SmallDisk, engine_with_image

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("disk watch")]

MIB = 2**20
FLOODS = {
    "bytes": "while :; do head -c 20000000 /dev/zero >$((n += 1)); sleep 0.1; done",
    "bytes at full speed": "while :; do dd if=/dev/zero of=$((n += 1)) bs=1M count=50; done",
    "empty files": "while :; do for k in $(seq 1000); do : >$n-$k; done; n=$((n + 1)); sleep 0.1; done",
    "fallocate": "fallocate -l 1000000000000 huge",
    "a log": "line=$(printf %08000d 0); while :; do yes $line | head -n 2500; sleep 0.1; done",
}


@pytest.fixture(scope="module")
def small_engine(request):
    """It gets the largest reserve, 5 GiB, which outlasts a writer at full speed by seconds on a busy machine."""
    disk = {"size": "25G", "formatting": ["-N131072"]}
    kind = type("Small", (SmallDisk, engines.KINDS[request.config.getoption("--engine")]), disk)
    yield from engine_with_image(kind)


@pytest.fixture
def lab(small_engine):
    made = Lab(*small_engine)
    yield made
    made.clear()


@contextmanager
def least_free(engine):
    """Yields the fewest free blocks and inodes that the kernel has shown."""
    least, done = [float("inf")] * 2, threading.Event()

    def look():
        while not done.wait(0.005):
            space = os.statvfs(engine.data)
            least[:] = map(min, least, (space.f_bavail, space.f_ffree))

    thread = threading.Thread(target=look)
    thread.start()
    try:
        yield least
    finally:
        done.set()
        thread.join()


@contextmanager
def a_small_job_beside(lab, around):
    def exec_in_it(*argv):
        running = lab.client.containers(filters={"name": f"{lab.prefix}_small$"})
        return running and lab.client.exec_start(lab.client.exec_create(running[0], argv, user="1000"))

    script = "set -e; until [ -e /tmp/stop ]; do seq 9999 >$((n = (n + 1) % 20)); touch /tmp/up; sleep 0.1; done"
    with ThreadPoolExecutor() as pool:
        job = pool.submit(lab.ok, "run", **lab.job(script, name="small"), around=around)
        try:
            wait_for(lambda: job.done() or b"up" in (exec_in_it("ls", "/tmp") or b""), "the small job")
            yield
        finally:
            exec_in_it("touch", "/tmp/stop")
    job.result()


@pytest.mark.parametrize("flood", FLOODS)
def test_a_job_that_would_fill_the_disk_is_stopped_and_removed_and_one_beside_it_passes(lab, around, flood):
    job = lab.job({"shell": FLOODS[flood], "timeout": 180}, keep="never" if flood == "fallocate" else "on_failure")
    if flood == "a log":
        job = lab.job(
            "sleep 180", services=[{"name": "db", "image": lab.image, "command": ["sh", "-c", FLOODS[flood]]}]
        )
    room = {"a log": 900, "bytes": 1900, "bytes at full speed": 10_000}.get(flood, 5000)  # Half is the reserve.
    with lab.engine.with_only(room * MIB), a_small_job_beside(lab, around), least_free(lab.engine) as least:
        result = lab.fails("run", "engine's disk", **job, around=around)
    assert result["timed_out"] is False
    assert result["verified"] is True
    assert min(least) > 0
    assert lab.left() == []


def test_a_small_job_runs_on_a_host_that_is_nearly_full(lab, around):
    with lab.engine.with_only(60 * MIB):
        lab.ok("run", **lab.job("head -c 5000000 /dev/zero >f; sleep 1"), around=around)


def test_a_disk_that_stays_full_stops_a_sandbox_in_which_nothing_can_be_found(lab, stubborn):
    lab.create()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lab.fails, "exec", "has stayed full", name="box", shell=stubborn.shell, timeout=120)
        stubborn.wait_until_running()
        with lab.engine.with_only(20 * MIB):
            assert running.result()["stopped"]


def test_a_service_that_fills_the_disk_before_it_is_ready_fails_the_create(lab):
    service = {"name": "db", "image": lab.image, "ready": "false", "writable": ["/data"]}
    services = [{**service, "command": ["sh", "-c", f"cd /data; {FLOODS['bytes']}"]}]
    with lab.engine.with_only(600 * MIB), least_free(lab.engine) as least:
        lab.fails("create", "engine's disk is nearly full", name="box", image=lab.image, services=services)
    assert min(least) > 0
    assert lab.left() == []


def test_a_sandbox_whose_disk_could_not_be_watched_is_refused(lab):
    """This engine's volumes are out of sight, as on another machine. The image cannot run stat."""
    maker = lab.container("maker", {}, command=["rm", "/bin/sh"])
    lab.client.wait(maker)
    lab.client.put_archive(maker, "/bin", images.tar_of(("sh", b"#!/bin/busybox false", {"mode": 0o755})))
    lab.client.commit(maker, "broken", "local")
    lab.fails("create", "disk cannot be watched", name="box", image="broken:local")
    assert lab.left() == ["maker"]
