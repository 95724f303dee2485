"""Two tasks at once, and calls that are slow when a task is cancelled."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import proxy as faults
from tests.support.clocks import longer
from tests.support.machine import wait_for
from tests.support.modules import Interrupt, ModuleDied
from tests.support.trees import plant

ARCHIVE = r"(PUT|GET) /containers/\w+/archive\?path=/work(&|/repo/big)"
BIG = 20_000_000  # More than the sockets between the engine and the module hold.


@pytest.fixture(params=["copy", "fetch"])
def transfer(request, lab, tmp_path):
    """The options of a large transfer in a new sandbox."""
    lab.create()
    if request.param == "copy":
        return {"short_name": "copy", "name": "box", "src": f"{plant(tmp_path, {'big': 'x' * BIG})}/"}
    lab.sh(f"head -c {BIG} /dev/zero >big")
    return {"short_name": "fetch", "name": "box", "src": "big", "dest": f"{tmp_path}/"}


@pytest.mark.parametrize("ending", ["deadline", "cancellation"])
def test_a_command_is_stopped_and_info_answers_during_a_transfer(lab, transfer, proxy, stubborn, ending):
    before, held, release, interrupt = lab.left(), threading.Event(), threading.Event(), Interrupt()
    direct = {**lab.engine.options, "api_timeout": 20}
    proxy.on(ARCHIVE, faults.midway(lambda: held.set() or release.wait(200)), times=1)
    with ThreadPoolExecutor() as pool:
        try:
            moving = pool.submit(lab.ok, **transfer)
            assert held.wait(60)
            for seconds in longer(3):
                how = {"timeout": seconds} if ending == "deadline" else {"interrupt": interrupt}
                running = pool.submit(lab.fails, "exec", name="box", shell=stubborn.shell, start=True, **how, **direct)
                if stubborn.runs_before(running.done):
                    break
            if ending == "cancellation":
                interrupt()
            result = running.result()
            assert (result["stdout"], result["stopped"], stubborn.pids()) == ("started", True, [])
            assert lab.ok("info", **direct)["sandboxes"][0]["state"] == "stopped"
        finally:
            release.set()
        assert (moving.result()["bytes"], lab.left()) == (BIG, before)


@pytest.mark.docker_only("only Docker needs a helper for a transfer")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_what_a_transfer_makes_is_labelled_and_gone_after_any_ending(lab, transfer, proxy, number):
    before, module, made = lab.left(), Interrupt(), []

    def end_the_module():
        made.extend(entry for (_, name), entry in lab.objects().items() if name not in before)
        os.kill(module.pid, number)
        wait_for(lambda: proxy.seen("DELETE"), "the clean-up to begin")

    proxy.on(ARCHIVE, faults.midway(end_the_module), times=1)
    if number == signal.SIGKILL:
        with pytest.raises(ModuleDied):
            lab.run(**transfer, interrupt=module)
        wait_for(lambda: lab.left() == before, "the watchdog to remove the helper")
    else:
        assert lab.fails(**transfer, interrupt=module)["cancelled"]
    (helper,) = made
    assert lab.labels("box", **{f"{lab.prefix}.role": "transfer"}).items() <= helper["Labels"].items()
    assert (helper["State"], lab.left()) == ("created", before)


@pytest.mark.parametrize("kind", ["containers", "volumes", "networks"])
def test_a_cancelled_create_waits_for_a_slow_call_and_takes_it_back(lab, proxy, kind):
    interrupt = Interrupt()
    slow = proxy.on(f"POST /{kind}/create", faults.Slow(interrupt)).fault
    result = lab.fails("create", name="box", image=lab.image, network="bridge", interrupt=interrupt)
    assert slow.landed.wait(60)
    assert (result["cancelled"], result["remaining"], lab.left()) == (True, [], [])


def test_a_create_that_is_killed_during_a_slow_call_leaves_nothing(lab, proxy):
    module = Interrupt()

    def reach_the_engine_late(exchange):
        os.kill(module.pid, signal.SIGKILL)
        wait_for(lambda: len(proxy.seen("GET /networks")) > 6, "the watchdog's third look")
        exchange.client = type("Gone", (), {"sendall": staticmethod(created.append)})
        exchange.forward()

    created = []
    proxy.on("POST /containers/create", reach_the_engine_late)
    with pytest.raises(ModuleDied):
        lab.run("create", name="box", image=lab.image, api_timeout=20, interrupt=module)
    wait_for(lambda: created and not lab.left(), "the late container to come and go")


def test_a_cancelled_create_waits_for_a_slow_start_and_stops_the_sandbox_again(lab, proxy):
    (container,), interrupt = lab.create()["sandbox"]["containers"], Interrupt()
    lab.client.stop(container["id"], timeout=0)
    slow = proxy.on(r"POST /containers/\w+/start", faults.Slow(interrupt)).fault
    lab.fails("create", "cancelled", name="box", image=lab.image, interrupt=interrupt)
    assert slow.landed.wait(60)
    assert lab.state(container["id"]) == "exited"


@pytest.mark.docker_only("Podman's prune kills first, so the job may see a stopped sandbox")
def test_a_job_that_is_pruned_says_once_that_it_was_removed(lab, stubborn, tmp_path):
    job = lab.job(stubborn.shell, keep="on_failure", artifacts=["out"], dest=str(tmp_path))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lab.fails, "run", **job)
        stubborn.wait_until_running()
        lab.ok("prune")
    result = running.result()
    assert (result["msg"].count("removed"), result["failures"], result["kept"]) == (1, [], []), result["msg"]


@pytest.mark.parametrize("call", [r"POST /containers/\w+/exec", r"POST /exec/\w+/start"])
def test_a_command_whose_container_is_killed_before_it_starts_has_no_exit_code(lab, proxy, call):
    container = lab.sandbox()
    proxy.on(call, faults.before(lambda: lab.client.stop(container, timeout=0)))
    result = lab.fails("exec", name="box", command="true")
    assert (result["rc"], result["failure_count"], result["stdout"]) == (None, 1, ""), result["msg"]


@pytest.mark.root
@pytest.mark.parametrize("src", ["out/", "out/big"])
def test_a_fetch_names_a_file_that_is_rewritten_under_it(lab, proxy, tmp_path, src):
    lab.create()
    lab.sh(f"mkdir out; head -c {BIG} /dev/zero >out/big")
    big = Path(lab.client.inspect_volume(f"{lab.prefix}_box_workspace")["Mountpoint"], "repo/out/big")

    def shorten_once_it_flows(exchange):
        passed = []

        def take(data):
            passed.append(len(data))
            if sum(passed) > 100_000:
                big.write_text("new")
            exchange.client.sendall(data)

        exchange.forward(take)

    proxy.on(r"GET .*/archive\?path=/work/repo/out", shorten_once_it_flows)
    lab.fails("fetch", "out/big' changed while", name="box", src=src, dest=f"{tmp_path}/")
    assert os.listdir(tmp_path) == []


def test_a_fetch_warns_of_a_file_that_changed_and_still_arrived(lab, proxy, tmp_path):
    lab.create()
    lab.sh("echo one >log")
    append = faults.midway(lambda: lab.ok("exec", name="box", shell="echo two >>log", **lab.engine.options))
    proxy.on(r"GET .*/archive\?path=/work/repo/log", append)
    (warning,) = lab.ok("fetch", name="box", src="log", dest=f"{tmp_path}/")["warnings"]
    assert "log' changed while" in warning


def test_a_fetch_that_fails_reports_no_files(lab, tmp_path):
    lab.create()
    lab.sh("touch $(seq 20)")
    result = lab.fails("fetch", "max_files", name="box", src="./", dest=str(tmp_path), max_files=10)
    assert (result["files"], result["bytes"], os.listdir(tmp_path)) == (0, 0, [])


@pytest.mark.docker_only("only Docker needs a helper for a transfer")
def test_a_transfer_that_is_refused_its_helper_goes_on_only_if_nothing_runs(lab, transfer, proxy):
    proxy.on("POST /containers/create", faults.refuse(404, "No such image"))
    assert "No such image" in lab.fails(**transfer)["msg"]
    lab.client.stop(f"{lab.prefix}_box", timeout=0)
    assert lab.ok(**transfer)["bytes"] == BIG


def test_a_workspace_that_is_pruned_during_the_create_does_not_come_back_unnoticed_without_labels(lab, proxy):
    volume = f"{lab.prefix}_box_workspace"
    proxy.on(r"POST /containers/create.*_box$", faults.before(lambda: lab.client.remove_volume(volume)))
    result = lab.run("create", name="box", image=lab.image)
    lab.ok("destroy", name="box")
    assert lab.left() == [each["name"] for each in result["remaining"]] == ([volume] if lab.engine.podman else [])


def test_a_helper_does_not_make_its_sandbox_younger(fake_lab):
    fake_lab.engine.clock_offset = -7200
    fake_lab.sandbox()
    fake_lab.engine.clock_offset = 0
    fake_lab.container("transfer", fake_lab.labels("box", **{f"{fake_lab.prefix}.role": "transfer"}), start=False)
    fake_lab.ok("prune", older_than="1h")
    assert fake_lab.left() == []


@pytest.mark.parametrize("archives_before", [0, 1], ids=["before", "after"])
def test_a_transfer_whose_sandbox_is_removed_beside_it_blames_neither_engine_nor_file(
    lab, transfer, proxy, archives_before
):
    def remove_at_the_first_look(exchange):
        if len(proxy.seen(ARCHIVE)) == archives_before and not removed:
            removed.append(lab.client.remove_container(f"{lab.prefix}_box", force=True))
        exchange.forward()

    removed = []
    proxy.on("HEAD .*/archive", remove_at_the_first_look)
    result = lab.run(**transfer)
    assert (len(removed), result["failures"]) == (1, [])
    assert "sandbox was removed" in result["msg"] + "".join(result["warnings"])
