"""Many tasks at once, and an engine that changes under them."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import proxy as faults
from tests.support.clocks import longer
from tests.support.lab import names


def restart_daemon(engine):
    engine.end(signal.SIGTERM)
    engine.start()


def test_four_prunes_at_once_all_succeed(lab):
    for number in range(8):
        lab.sandbox(f"box{number}", network=number < 2, volumes=["/data"] * (number % 2))
    assert len(lab.left()) == 22
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: lab.ok("prune"), range(4)))
    assert lab.left() == []


def test_twenty_jobs_beside_a_looping_prune_all_succeed_and_leave_nothing(lab):
    done = threading.Event()

    def reap():
        rounds = 0
        while not done.wait(0.1):
            assert not lab.ok("prune", expired=True, volume_grace=0)["changed"]
            rounds += 1
        return rounds

    with ThreadPoolExecutor(21) as pool:
        reaper = pool.submit(reap)
        try:
            results = list(pool.map(lambda n: lab.ok("run", **lab.job(f"echo {n} >f", "cat f")), range(20)))
        finally:
            done.set()
    assert reaper.result() > 0
    assert [result["steps"][1]["stdout"] for result in results] == [str(n) for n in range(20)]
    assert lab.left() == []


def test_a_destroy_during_an_exec_succeeds_and_the_exec_does_not(lab, stubborn):
    lab.create()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lab.fails, "exec", name="box", shell=stubborn.shell)
        stubborn.wait_until_running()
        lab.ok("destroy", name="box")
    result = running.result()
    assert result["rc"] in (137, None)
    assert (result["timed_out"], result["remaining"], stubborn.pids(), lab.left()) == (False, [], [], [])


@pytest.mark.root
def test_a_daemon_restart_during_an_exec_gives_a_true_report(lab, stubborn):
    for seconds in longer(20):
        lab.create()
        with ThreadPoolExecutor() as pool:
            running = pool.submit(lab.fails, "exec", name="box", shell=stubborn.shell, timeout=seconds)
            if stubborn.runs_before(running.done):
                restart_daemon(lab.engine)
                break
    result = running.result()
    assert result["rc"] != 0
    assert result["remaining"] or not stubborn.pids()


@pytest.mark.root
def test_a_daemon_restart_during_a_teardown_gives_a_true_report(lab, proxy):
    lab.sandbox()
    proxy.on("DELETE /containers", faults.before(lambda: restart_daemon(lab.engine), faults.drop), times=1)
    result = lab.fails("destroy", name="box", retry_for=0)
    assert result["verified"]
    assert names(result["remaining"]) == [lab.full(name) for name in lab.left()] != []
    lab.ok("destroy", name="box")
    assert lab.left() == []
