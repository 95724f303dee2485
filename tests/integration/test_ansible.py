"""The modules under the real ansible and ansible-playbook."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support import proxy as faults
from tests.support.clocks import longer, timed_out_calls
from tests.support.controller import task
from tests.support.lab import names
from tests.support.machine import ROOT, children, processes, wait_for

pytestmark = pytest.mark.versions

REPORT = {"changed", "failures", "failure_count", "remaining", "verified"}


def test_a_play_runs_a_command_stops_a_hung_one_and_destroys_the_sandbox(lab, ansible, stubborn):
    for seconds in longer(1.5):
        lab.sandbox()
        run = ansible.play(
            [
                task("exec", name="box", shell=r"printf '\377{{ '{{' }} 7*7 }}'; cat", stdin="!", env={"JOBS": 4}),
                task("exec", {"check_mode": True}, name="box", command="false"),
                task("exec", {"ignore_errors": True}, name="box", shell=stubborn.shell, timeout=f"{seconds}s"),
                task("destroy", {"check_mode": True, "diff": True}, name="box"),
                task("destroy", name="box"),
            ]
        ).wait(rc=0)
        ran, pretended, hung, predicted, destroyed = run.results
        if hung.get("stdout"):
            break
    assert (ran["stdout"], pretended.get("rc")) == ("\ufffd{{ 7*7 }}!", None)  # 2.22 drops a null rc.
    assert (hung["failed"], hung["rc"], hung["stopped"], hung["stdout"]) == (True, 124, True, "started")
    assert predicted["removed"] == destroyed["removed"]
    assert f"-volume {lab.full('box-vol')}" in run.output
    assert (stubborn.pids(), lab.left()) == ([], [])


def test_the_defaults_of_one_module_do_not_reach_another_through_their_action_plugin(lab, ansible):
    lab.sandbox()
    defaults = {"module_defaults": {**task("exec", command="echo default"), **task("destroy", keep_volume=True)}}
    defaults["module_defaults"]["group/buildhost.sandbox.sandbox"] = lab.options
    ran, _ = ansible.play([task(name, defaults, name="box") for name in ("exec", "destroy")]).wait(rc=0).results
    assert (ran["stdout"], lab.left()) == ("default", ["box-vol"])


def test_a_leftover_fails_the_play(lab, ansible):
    lab.sandbox()
    lab.container("outsider", {}, volume=lab.full("box-vol"))
    result = ansible.adhoc("prune", retry_for=0).wait(rc=2).result
    assert (result["changed"], names(result["remaining"])) == (True, [lab.full("box-vol")])
    assert f"(with DOCKER_HOST={lab.options['docker_host']})" in result["msg"]


def test_every_kind_of_refusal_carries_the_report_and_removes_nothing(lab, ansible, sockets):
    lab.sandbox()
    ignore = {"ignore_errors": True}
    cases = {
        "labels is given but empty": task("prune", ignore, labels=None),
        "older_than is given but empty": task("prune", ignore, older_than=None),
        "older_then": task("prune", ignore, older_then="1h"),
        "name '' is not valid": task("destroy", ignore, name=""),
        "missing required arguments: name": task("exec", ignore, command="true"),
        "cannot reach the engine": task("prune", ignore, docker_host=f"unix://{sockets}/none"),
    }
    results = ansible.play(list(cases.values())).wait(rc=0).results
    assert len(results) == len(cases)
    for words, result in zip(cases, results):
        assert result["failed"]
        assert words in result["msg"]
        assert result.keys() >= REPORT
    assert lab.left() == ["box", "box-vol"]


def test_env_and_stdin_reach_neither_the_hosts_log_nor_a_verbose_run(lab, ansible, tmp_path):
    lab.sandbox()
    spy = f"lambda event, args: event == 'syslog.syslog' and print(args, file=open('{tmp_path}/log', 'a'))"
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.addaudithook({spy})")
    secret = {"shell": "echo $A | rev; rev; exit 1", "env": {"A": "hunter2"}, "stdin": "hunter3"}
    keywords = {"environment": {"PYTHONPATH": str(tmp_path)}, "ignore_errors": True}
    tasks = [task("exec", keywords, name="box", **secret), task("run", keywords, **lab.job(secret))]
    tasks += [
        task("exec", keywords, name="box", typo=1, **secret),
        task("exec", name="box", shell="cat", stdin="as is"),
    ]
    run = ansible.play(tasks, "-vvv").wait(rc=0)
    assert (run.results[0]["stdout"], run.results[3]["stdout"]) == ("2retnuh\n3retnuh", "as is")
    assert "Invoked" in (tmp_path / "log").read_text()
    assert "hunter" not in (tmp_path / "log").read_text() + run.output


def test_a_missing_sdk_gets_ansibles_usual_message(ansible, tmp_path):
    (tmp_path / "docker.py").write_text("raise ImportError('no SDK here')")
    run = ansible.play([task("prune", {"environment": {"PYTHONPATH": str(tmp_path)}})]).wait(rc=2)
    assert "Failed to import the required Python library (docker)" in run.result["msg"]


@pytest.mark.parametrize("ending", ["ctrl_c", "terminate", "task timeout"])
def test_ending_the_task_early_ends_the_command(lab, ansible, stubborn, ending):
    lab.sandbox()
    for seconds in longer(6):
        keywords = {"timeout": seconds} if ending == "task timeout" else {}
        run = ansible.play([task("exec", keywords, name="box", shell=stubborn.shell, start=True)])
        if stubborn.runs_before(run.has_ended):
            break
        assert keywords, run.wait().output
    if not keywords:
        getattr(run, ending)()
    assert run.wait().rc != 0
    stubborn.wait_until_gone()
    wait_for(lambda: lab.state() == "exited", "the container to stop")


def test_a_closed_terminal_also_ends_a_module_called_by_its_short_name(lab, ansible, stubborn):
    lab.sandbox()
    arguments = json.dumps({**lab.options, "name": "box", "shell": stubborn.shell})
    run = ansible.start("ansible", "localhost", "-m", "sandbox_exec", "-a", arguments, *ansible.interpreter(), cwd=ROOT)
    stubborn.wait_until_running()
    run.close_terminal()
    stubborn.wait_until_gone()


def test_a_killed_modules_watchdog_stops_the_command_and_goes_away(lab, ansible, stubborn):
    lab.sandbox()
    run = ansible.adhoc("exec", name="box", shell=stubborn.shell)
    stubborn.wait_until_running()
    pid = ansible.module_pid()
    (watchdog,) = children(pid)
    held = {os.readlink(link) for link in Path(f"/proc/{watchdog}/fd").iterdir()}
    assert [name.partition(":")[0] for name in sorted(held)] == ["/dev/null", "socket"]
    os.kill(pid, signal.SIGKILL)
    stubborn.wait_until_gone()
    run.wait(rc=2)
    wait_for(lambda: not [words for each, _, words in processes() if each == watchdog and words], "the watchdog to end")


def test_the_command_stops_when_async_runs_out(lab, ansible, stubborn):
    lab.sandbox()
    run = ansible.play([task("exec", {"async": 20, "poll": 1}, name="box", shell=stubborn.shell)])
    stubborn.wait_until_running()
    run.wait(rc=2)
    stubborn.wait_until_gone()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_second_signal_does_not_abort_the_stop(lab, proxy, ansible, stubborn, number):
    lab.sandbox()
    proxy.on("POST /containers/.*/stop", faults.before(lambda: os.kill(pid, number)))
    run = ansible.adhoc("exec", name="box", shell=stubborn.shell)
    stubborn.wait_until_running()
    pid = ansible.module_pid()
    os.kill(pid, number)
    result = run.wait(rc=2).result
    assert (result["rc"], result["cancelled"], result["stopped"], result["timed_out"]) == (130, True, True, False)
    assert number.name in result["msg"]
    assert stubborn.pids() == []


@pytest.mark.parametrize(("call", "skip"), [("GET /_ping", 0), ("DELETE /containers", 0), (r"GET /volumes(\?|$)", 1)])
def test_a_signal_interrupts_whichever_call_hangs(lab, proxy, ansible, call, skip):
    signal_and_hang = faults.before(lambda: os.kill(ansible.module_pid(), signal.SIGTERM), faults.hang)
    for seconds in longer(4):
        lab.clear()
        lab.sandbox()
        proxy.rules.clear()
        rule = proxy.on(call, signal_and_hang, skip=skip, times=1)
        api_timeout = seconds if call.startswith("DELETE") else "1h"  # A removal that is in flight is waited for.
        result = ansible.adhoc("destroy", name="box", api_timeout=api_timeout, timeout="1h").wait(rc=2).result
        if timed_out_calls(result) <= {"remove-container"}:
            break
    assert rule.hits
    assert (result["cancelled"], result["verified"]) == (True, call != "GET /_ping")
    if result["verified"]:
        assert names(result["remaining"]) == [lab.full(name) for name in lab.left()]


@pytest.mark.root
def test_a_frozen_daemon_is_one_timeout_and_never_a_clean_sweep(lab, ansible):
    with lab.engine.frozen():
        result = ansible.adhoc("prune", api_timeout=1).wait(rc=2).result
    assert [(each["op"], each["code"], each["timed_out"]) for each in result["failures"]] == [("connect", 124, True)]
    assert not result["verified"]
