"""A pipeline on two hosts over real ssh, with become, while its controller, its workers and its engines fail."""

import json
import os
import signal
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.support import engines, images
from tests.support.controller import COLLECTION
from tests.support.lab import Lab
from tests.support.machine import children, processes, wait_for
from tests.support.sshd import sshd
from tests.support.trees import plant

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("pipeline faults")]

HOSTS = ("one", "two")


@pytest.fixture(scope="module")
def host_engines(request):
    kind = request.config.getoption("--engine")
    with ExitStack() as stack:
        started = {host: stack.enter_context(engines.real_engine(kind)) for host in HOSTS}
        yield {host: (engine, images.import_busybox(engine.client(), "fleet")) for host, engine in started.items()}


class Run:
    """`first` passes, and then each host runs one cell of `long` until it is stopped. A second attempt passes."""

    def __init__(self, labs, pipelines, place, reach, stubborn):
        self.labs, self.pipelines, self.place, self.stubborn = labs, pipelines, place, stubborn
        self.hosts = {}
        for host, lab in labs.items():
            (staging := place / f"staging-{host}").mkdir()
            options = {**lab.options, "image": lab.image, "staging_dir": str(staging), "api_timeout": 20}
            self.hosts[host] = {
                **reach,
                "ansible_connection": "ssh",
                "ansible_user": "builder",
                "ansible_become": True,
                "ansible_pipelining": host == "two",
                "ansible_control_path": f"{place}/{host}.ssh",
                "ansible_python_interpreter": sys.executable,
                "sandbox_pipeline_options": options,
                "sandbox_pipeline_slots": 1,
            }
        long = f"[ $CI_JOB_RETRY_COUNT != 0 ] || {{ {stubborn.shell}; }}"
        self.text = json.dumps(
            {
                "cache": {"paths": ["deps"]},
                "first": {"stage": "build", "script": "touch deps"},
                "long": {"script": ["test -e deps", long], "parallel": 2, "retry": 1},
                "last": {"stage": "deploy", "script": "true"},
            }
        )

    def start(self):
        inventory = plant(self.place, {"hosts.json": json.dumps({"all": {"hosts": self.hosts}})}) / "hosts.json"
        self.ansible = self.pipelines.start(self.text, hosts=inventory, options=None)
        self.stubborn.wait_until_running(copies=2)
        return self

    def job_process(self, host):
        """The process that holds the log of the host's running job."""
        for pid, _, _ in processes():
            with suppress(OSError):
                paths = [os.readlink(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")]
                if any(path.startswith(f"{self.place}/staging-{host}/") and path.endswith(".log") for path in paths):
                    return pid
        raise AssertionError(f"No job runs on {host}.")

    def worker(self, host):
        job = self.job_process(host)
        return next(parent for pid, parent, _ in processes() if pid == job)

    def end_the_long_job_on(self, host):
        """Makes its command fail, so that its retry passes."""
        client = self.labs[host].client
        (main,) = client.containers(filters={"label": f"{self.labs[host].prefix}.user"})
        client.exec_start(client.exec_create(main, ["sh", "-c", "kill -9 $(ps | awk '/RETRY_[C]OUNT/ { print $1 }')"]))

    def left(self):
        staged = [path.name for path in self.place.glob("staging-*/*")]
        return [*staged, *(name for lab in self.labs.values() for name in lab.left())]

    def assert_ends_interrupted_and_clean(self):
        self.stubborn.wait_until_gone()
        wait_for(lambda: not self.left(), "the sandboxes and the workers' files to go")
        wait_for(lambda: not (self.pipelines.dest / ".pipeline-running").exists(), "the claim to go")
        assert (self.pipelines.summary["status"], self.pipelines.summary["failure_kind"]) == ("failed", "interrupted")
        expected = {"first": "passed", "long 1/2": "failed", "long 2/2": "failed", "last": "skipped"}
        assert self.pipelines.statuses == expected

    def assert_the_other_host_has_taken_over(self):
        self.end_the_long_job_on("one")
        self.ansible.wait(rc=2)
        jobs = self.pipelines.jobs
        assert {(job["status"], job["host"]) for name, job in jobs.items() if name != "first"} == {("passed", "one")}
        assert self.pipelines.summary["failure_kind"] == "infrastructure"
        assert "is not known to have left nothing on two" in self.pipelines.summary["msg"]


@pytest.fixture
def run(host_engines, pipelines, sockets, stubborn):
    labs = {host: Lab(*pair) for host, pair in host_engines.items()}
    with sshd(sockets) as reach:
        yield Run(labs, pipelines, sockets, reach, stubborn)
    for lab in labs.values():
        lab.clear()


@pytest.mark.versions
@pytest.mark.parametrize("ending", ["Ctrl-C", "SIGTERM", "SIGKILL", "closed terminal", "killed task"])
def test_an_interrupted_controller_leaves_nothing_and_a_true_summary(run, ending):
    ansible = run.start().ansible
    {
        "Ctrl-C": ansible.ctrl_c,
        "SIGTERM": ansible.terminate,
        "SIGKILL": ansible.process.kill,
        "closed terminal": ansible.close_terminal,
        "killed task": lambda: os.kill(*children(ansible.process.pid), signal.SIGKILL),
    }[ending]()
    assert ansible.wait().rc != 0
    run.assert_ends_interrupted_and_clean()


def test_cancelling_it_in_ansible_runner_leaves_nothing_and_a_true_summary(run, ansible, pipelines, tmp_path):
    variables = {"src": str(plant(pipelines.app, {".gitlab-ci.yml": run.text})), "dest": str(pipelines.dest)}
    files = {
        "project/play.yml": json.dumps([{"import_playbook": f"{COLLECTION}.pipeline"}]),
        "env/extravars": json.dumps({f"sandbox_pipeline_{k}": v for k, v in {**variables, "host_root": True}.items()}),
        "inventory/hosts.json": json.dumps({"all": {"hosts": run.hosts}}),
    }
    arguments = "run", plant(tmp_path / "awx", files), "--playbook", "play.yml"
    runner = ansible.start("ansible-runner", *arguments, PATH=f"{ansible.bin}:{os.environ['PATH']}")
    run.stubborn.wait_until_running(copies=2)
    runner.terminate()
    assert runner.wait().rc != 0
    run.assert_ends_interrupted_and_clean()


@pytest.mark.versions
@pytest.mark.parametrize("victim", ["worker", "job_process"])
def test_a_killed_process_on_a_host_leaves_nothing_and_its_job_moves(run, victim):
    os.kill(getattr(run.start(), victim)("two"), signal.SIGKILL)
    run.assert_the_other_host_has_taken_over()
    wait_for(lambda: not run.left(), "the sandboxes and the workers' files to go")


def test_a_host_that_falls_silent_is_given_up(run):
    worker = run.start().worker("two")
    os.kill(worker, signal.SIGSTOP)
    try:
        run.assert_the_other_host_has_taken_over()
    finally:
        os.kill(worker, signal.SIGCONT)
    wait_for(lambda: not run.left(), "the host to clean up once it is back")


@pytest.mark.versions
def test_a_host_whose_engine_dies_takes_no_more_jobs(run):
    with run.start().labs["two"].engine.dead():
        run.assert_the_other_host_has_taken_over()


@pytest.mark.versions
def test_an_engine_restart_ends_its_job_and_is_never_hidden(run, pipelines):
    with run.start().labs["two"].engine.dead():
        pass
    run.end_the_long_job_on("one")
    rc = run.ansible.wait().rc
    assert set(pipelines.statuses.values()) == {"passed"}
    assert [pipelines.log(f"long {n}/2").count("began at") for n in (1, 2)] == [2, 2]
    # The teardown may or may not have found the engine back in time.
    assert (rc, pipelines.summary["status"]) in [(0, "passed"), (2, "failed")]
    assert not (rc == 0 and run.left())


def test_a_host_that_ssh_cannot_reach_is_only_a_warning(run, pipelines):
    run.hosts["two"]["ansible_port"] = 1
    inventory = plant(run.place, {"hosts.json": json.dumps({"all": {"hosts": run.hosts}})}) / "hosts.json"
    output = pipelines.start("a: {script: 'true'}", hosts=inventory, options=None).wait(rc=0).output
    assert "The host two gets no job" in output
    assert run.left() == []
