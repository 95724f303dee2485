"""Under the real Ansible: where env and stdin end up, and options that YAML or a filter has changed."""

import json

import pytest

from tests.support.controller import task
from tests.support.machine import wait_for

pytestmark = pytest.mark.versions

IGNORE = {"ignore_errors": True}
ENV = {"env": {"T": "hunter2"}}


def payloads(ansible):
    return [
        path for path in (ansible.directory / "remote").rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ]


def test_a_refusal_repeats_no_private_value_even_in_a_verbose_run(lab, ansible, tmp_path):
    (tmp_path / "vars.yml").write_text("typo: {T:hunter2}\nstep: {name: one, command: cat, stdin: hunter2}")
    tasks = [
        task("exec", IGNORE, name="box", command="true", env="{{ typo }}"),
        task("exec", IGNORE, name="box", command="true", evn="{{ typo }}"),
        task("run", IGNORE, image="any", steps=[{"command": "true", "network": "{{ step }}"}]),
    ]
    run = ansible.play(tasks, "-vvv", "-e", f"@{tmp_path}/vars.yml").wait(rc=0)
    for result, place in zip(run.results, ["Entry 1 of env", "evn", "item 1 of steps"]):
        assert place in result["msg"]
    assert "hunter2" not in run.output + json.dumps(run.results)


@pytest.mark.parametrize("keep", [False, True])
def test_a_cancelled_job_leaves_its_payload_only_with_keep_remote_files(lab, ansible, stubborn, keep):
    run = ansible.play([task("run", **lab.job(stubborn.shell, **ENV))], ANSIBLE_KEEP_REMOTE_FILES=keep)
    stubborn.wait_until_running()
    run.ctrl_c()
    assert run.wait().rc != 0
    wait_for(lambda: not lab.left(), "the teardown")
    assert len(payloads(ansible)) == keep


def test_the_payload_of_an_async_task_is_gone_while_it_runs(lab, ansible, stubborn):
    lab.sandbox()
    ansible.play([task("exec", {"async": 120, "poll": 0}, name="box", shell=stubborn.shell, **ENV)]).wait(rc=0)
    stubborn.wait_until_running()
    assert list((ansible.directory / "remote").glob("*/*async_wrapper.py"))
    assert payloads(ansible) == []


@pytest.mark.root
def test_the_payload_is_gone_under_become_too(lab, ansible, stubborn):
    lab.sandbox()
    exec_as_root = task("exec", {"become": True}, name="box", shell=stubborn.shell, **ENV)
    ansible.play([exec_as_root], ANSIBLE_BECOME_ALLOW_SAME_USER=True)
    stubborn.wait_until_running()
    assert list((ansible.directory / "remote").glob("ansible-tmp-*"))
    assert payloads(ansible) == []


def test_loops_and_retries_do_not_miss_the_payload(lab, ansible):
    lab.sandbox()
    again = {"loop": [1, 2], "register": "ran", "until": "ran.stdout | int is even", "delay": 0}
    result = ansible.play([task("exec", again, name="box", shell="echo >>/work/n; wc -l </work/n")]).wait(rc=0).result
    assert [each["stdout"] for each in result["results"]] == ["2", "4"]


def test_bytes_that_are_not_utf8_arrive_on_stdin_and_are_refused_where_they_cannot(lab, ansible):
    lab.create()
    data, word = "{{ 'Qf8AQg==' | b64decode }}", "{{ 'Qf9C' | b64decode }}"
    dump = {"command": "od -An -tx1", "stdin": data, "stdin_add_newline": False}
    refused = {"argv": {"argv": ["echo", word]}, "shell": {"shell": word}}
    refused.update(env={"shell": "true", "env": {"A": word}}, chdir={"shell": "true", "chdir": word})
    tasks = [task("exec", name="box", **dump), task("run", **lab.job({"name": word, **dump}))]
    tasks += [task("exec", IGNORE, name="box", **params) for params in refused.values()]
    tasks += [task("run", IGNORE, **lab.job(refused["argv"]))]
    ran, job, *failed = ansible.play(tasks, "-vvv").wait(rc=0).results
    assert ran["stdout"] == job["steps"][0]["stdout"] == " 41 ff 00 42"
    assert [each["msg"].partition(" has bytes that")[0] for each in failed] == [*refused, "Step 1, 's1': argv"]


def test_a_float_in_argv_that_may_be_a_version_is_refused(fake_lab):
    fake_lab.fails("exec", "Item 2 of argv is a float", "quote it", name="box", argv=["pyenv", 3.10])
