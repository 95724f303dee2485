"""The playbooks in the recipes, and the modules' examples, run as they are printed."""

import re
import textwrap
import zipfile

import pytest
import yaml

from tests.support import manual
from tests.support.fake import Fake
from tests.support.lab import Lab, names
from tests.support.machine import ROOT, wait_for
from tests.support.proxy import Proxy, refuse
from tests.support.trees import contents, plant, plant_wheel

pytestmark = pytest.mark.root  # They use the default label and well-known image names, so the engine must be private.

EXAMPLES_IN_ORDER = ["create", "copy", "exec", "fetch", "info", "destroy", "run", "prune"]


@pytest.fixture(scope="module")
def python(engine, debian):
    """As in the official image, pip may install outside a virtual environment. It asks no index."""
    with engine.client() as client:
        container = client.create_container(debian, ["true"])
        made = client.commit(container, changes=["ENV PIP_BREAK_SYSTEM_PACKAGES=1 PIP_NO_INDEX=1"])
        client.remove_container(container)
    return made["Id"]


@pytest.fixture
def home(tmp_path):
    return plant(tmp_path / "home", {"project/build.sh": "mkdir -p out; echo built | tee out/result.txt"})


@pytest.fixture
def start(lab, ansible, debian, python, home, tmp_path):
    lab.prefix = "buildhost.sandbox"
    lab.client.tag(debian, "debian", "12")
    lab.client.tag(python, "python", "3.13")
    (tmp_path / "hosts").write_text("[build_hosts]\nhost ansible_connection=local")

    def start(text, *flags):
        (tmp_path / "printed.yml").write_text(text)
        settings = {"HOME": home, "DOCKER_HOST": lab.engine.url, "ANSIBLE_GATHERING": "explicit"}
        return ansible.playbook(tmp_path / "printed.yml", "-i", tmp_path / "hosts", *flags, **settings)

    return start


@pytest.fixture
def play(start):
    return lambda text, *flags: start(text, *flags).wait(rc=0)


@pytest.mark.versions
def test_every_modules_examples_work(lab, play, home):
    pages = {path.stem.removeprefix("sandbox_"): path for path in (ROOT / "plugins/modules").glob("*.yml")}
    tasks = "\n".join(yaml.safe_load(pages.pop(name).read_text())["EXAMPLES"] for name in EXAMPLES_IN_ORDER)
    play(f"- hosts: build_hosts\n  tasks:\n{textwrap.indent(tasks, '    ')}")
    assert contents(home / "artifacts") == {"job-42/result.txt": "built with 4 jobs\n", "out/result.txt": "built\n"}
    assert (pages, lab.left()) == ({}, [])


def test_the_readmes_core_removes_its_sandbox_and_its_prune_fails_on_a_leftover(lab, ansible, play):
    _, command, _ = play(manual.CORE).results
    assert (command["stdout"], lab.left()) == ("hello", [])
    (shown,) = re.findall(r"```console\n\$ (.*?)```", (ROOT / "README.md").read_text(), re.S)
    line, *printed = shown.splitlines()
    lab.client.create_volume("box-data", labels=lab.labels("box"))
    lab.client.create_container(lab.image, ["true"], name="backup", host_config={"Binds": ["box-data:/data"]})
    try:
        output = ansible.start(*line.split(), cwd=ROOT, DOCKER_HOST=lab.engine.url).wait(rc=2).output
    finally:
        lab.client.remove_container("backup")
        lab.client.remove_volume("box-data")
    for part in re.split(r"…|\n", "\n".join(printed)):
        assert part.strip() in output, output


def test_a_gitlab_job(lab, play, home):
    project = plant(home / "project", {"test_it.py": "def test_it():\n    import dep"})
    plant(project, {"requirements.txt": plant_wheel(project, "dep").name})
    (job,) = play(manual.GITLAB, "-e", "branch=main").results
    results = contents(home / "results")
    assert 'failures="0" skipped="0" tests="1"' in results["reports/junit.xml"]
    assert "dep @ " in results["packages.txt"]
    assert job["cache"][0]["saved"] is True
    assert len(lab.ok("prune", caches=True, label_prefix=lab.prefix)["removed"]) == 2
    assert lab.left() == []


def test_a_matrix_builds_each_cell_on_the_next_host(lab, play, home, tmp_path):
    (tmp_path / "hosts").write_text("[build_hosts]\none ansible_connection=local\ntwo ansible_connection=local")
    run = play(manual.MATRIX)
    assert sorted(re.findall(r"changed: \[(\w+) -> (\w+)\]", run.output)) == [("debian", "one"), ("python", "two")]
    assert contents(home / "results") == {f"{cell}/out/result.txt": "built\n" for cell in ("debian", "python")}
    assert lab.left() == []


def test_a_matrix_runs_its_cells_at_once_and_ctrl_c_ends_them_all(lab, start, home, stubborn):
    plant(home, {"project/build.sh": stubborn.shell})
    run = start(manual.MATRIX)
    stubborn.wait_until_running(copies=2)
    run.ctrl_c()
    stubborn.wait_until_gone()
    wait_for(lambda: not lab.left(), "both sandboxes to go")


def test_a_step_packs_in_another_image(lab, play, home):
    lab.client.tag(lab.image, "debian", "12")  # This one has no Python.
    play(manual.OTHER_IMAGE)
    with zipfile.ZipFile(home / "results/out.zip") as packed:
        assert (packed.read("out/result.txt"), lab.left()) == (b"built\n", [])


@pytest.mark.parametrize(
    "settings",
    [{"read_only": False}, {"user": "builder", "env": {"HOME": "/home/builder"}, "writable": ["/home/builder"]}],
    ids=["writable system", "writable home"],
)
def test_the_home_of_the_images_user_is_used_in_both_ways_that_the_recipes_tell(lab, settings):
    script = "mkdir -p /home/builder; cd /home/builder; echo 'touch ~/.state && whoami' >tool; chown -R builder ."
    maker = lab.container("maker", {}, command=["sh", "-ec", f"{script}; chmod 700 . tool"])
    assert lab.client.wait(maker)["StatusCode"] == 0
    image = lab.client.commit(maker, changes=["USER builder"])["Id"]
    job = lab.ok("run", **lab.job("~/tool", image=image, **settings))
    assert (job["steps"][0]["stdout"], lab.left()) == ("builder", ["maker"])


def test_a_server_outlives_its_step(lab, play, home):
    play(manual.SERVER)
    assert '"GET / HTTP/1.1" 200' in (home / "results/server.log").read_text()
    assert lab.left() == []


def test_a_failed_cell_closes_the_gate(lab, start, home):
    plant(home, {"project/build.sh": "! grep -q PIP_NO_INDEX /proc/self/environ && mkdir out && touch out/f"})
    *cells, gate = start(manual.MATRIX).wait(rc=2).results[1:]
    assert (sorted(each["failed"] for each in cells), gate["failed"], lab.left()) == ([False, True], True, [])


def test_keep_a_failed_sandbox_for_a_look(lab, play):
    job, look, _ = play(manual.KEEP).results
    assert (job["failed"], look["stdout"], lab.left()) == (True, "no compiler", [])


def test_only_a_failure_of_the_host_is_retried_and_the_log_tells_the_attempts_apart(lab, ansible, start, home, sockets):
    plant(home, {"project/build.sh": "false"})
    with Proxy(sockets / "proxy.sock", lab.engine.socket) as proxy:
        proxy.on("POST /volumes/create", refuse(500), times=1)
        start(manual.RETRY.replace("log_path:", f"docker_host: {proxy.url}\n        log_path:")).wait(rc=2)
    log = (home / "job.log").read_text()
    assert re.findall(r"^=== Job \S+ failed \((\w+)\)", log, re.M) == ["infrastructure", "step"]
    assert (len(set(re.findall(r"^=== Job .* as run (\w+)", log, re.M))), lab.left()) == (2, [])


def test_watch_a_remote_build(lab, play, home):
    run, results = play(manual.WATCH), contents(home / "results/host")
    assert "host build | built\n" in run.output
    assert "\nbuilt\n" in results["job.log"]
    assert re.fullmatch(r"[0-9.]+ [KM]B, [0-9.]+ s of processor time", run.results[-1]["msg"])
    assert (results["out/result.txt"], lab.left()) == ("built\n", [])


def test_the_role_keeps_the_results_of_each_job_of_a_matrix(lab, play, home):
    play(manual.ROLE_MATRIX)
    files = {f"{cell}/{name}" for cell in ("debian", "python") for name in ("artifacts/out/result.txt", "job.log")}
    assert (contents(home / "results/host").keys(), lab.left()) == (files, [])


def test_run_roles_inside_a_sandbox(lab, ansible, play, home):
    ansible.environment["ANSIBLE_REMOTE_TEMP"] = "~/.ansible/tmp"
    ansible.interpreter = tuple  # It is discovered in the sandbox, and the controller's own on localhost.
    play(manual.INSIDE)
    assert (contents(home / "results"), lab.left()) == ({"result.txt": "built\n"}, [])


def test_the_fleet_sweep_takes_an_old_sandbox_and_spares_a_young_one(lab, play, sockets):
    with Fake(sockets / "fake.sock") as lab.engine:  # A real engine's clock cannot be set back.
        fleet = Lab(lab.engine, "unused:local")
        fleet.prefix = lab.prefix
        fleet.volume("young", fleet.labels("young"))
        lab.engine.clock_offset = -2 * 86400
        fleet.volume("old", fleet.labels("old"))
        assert (play(manual.SWEEP).result["verified"], fleet.left()) == (True, ["young"])


def test_move_from_ca_sandbox(lab, play):
    lab.prefix = "ca.sandbox"
    lab.sandbox()
    listed, _ = play(manual.CA_SANDBOX).results
    assert (names(listed["sandboxes"]), lab.left()) == (["box"], ["box-vol"])
