"""An allow-list and services through real Ansible."""

import json
import os
import re
import signal

import pytest

from tests.support import manual
from tests.support.clocks import longer
from tests.support.controller import COLLECTION, task
from tests.support.lab import Stubborn
from tests.support.machine import ROOT, wait_for
from tests.support.outside import TOKEN
from tests.support.repositories import Repository
from tests.support.sshd import sshd
from tests.support.trees import plant, plant_wheel

pytestmark = [
    pytest.mark.root,
    pytest.mark.xdist_group("workloads"),
    pytest.mark.docker_only("Ansible's part is the same"),
]


@pytest.fixture
def project(outside, tmp_path):
    wheel = plant_wheel(outside.site, "readme").name
    plant(outside.site, {"readme/readme/index.html": f'<a href="/{wheel}">{wheel}</a>'})
    return plant(tmp_path / "project", {"requirements.txt": "readme"})


@pytest.fixture
def play(lab, ansible, toolchain, postgres, project, tmp_path):
    """Runs a playbook of the manual. Its package index is the test's own server."""
    container = lab.client.create_container(toolchain, ["true"])
    settings = (
        "PIP_INDEX_URL=http://packages.example.org/readme PIP_TRUSTED_HOST=packages.example.org "
        "PIP_BREAK_SYSTEM_PACKAGES=1 PYTHONPATH=/usr/lib/python3/dist-packages"
    )
    lab.client.commit(container, "python", "3.13", changes=[f"ENV {settings}"])
    lab.client.remove_container(container)
    lab.client.tag(postgres, "postgres", "17")
    lab.prefix = lab.options["label_prefix"] = COLLECTION
    environment = {"HOME": tmp_path, "DOCKER_HOST": lab.engine.url, "ANSIBLE_GATHERING": "explicit"}

    def play(text, *flags):
        plant(tmp_path, {"job.yml": text, "hosts": "[build_hosts]\nhost ansible_connection=local"})
        return ansible.playbook(tmp_path / "job.yml", "-i", tmp_path / "hosts", *flags, **environment).wait(0)

    return play


@pytest.fixture
def private_index(outside, tmp_path):
    """Returns the flags that pass the index's token. The index has a package with a program."""
    wheel = plant_wheel(outside.site, "own", "def main():\n    print('ran')", programs=["own"]).name
    plant(outside.site, {"simple/own/index.html": f'<a href="../../{wheel}">{wheel}</a>'})
    vault = json.dumps(dict.fromkeys(["index_token", "vault_index_token"], TOKEN))
    plant(tmp_path, {"company-ca.pem": (outside.site / "ca.pem").read_text(), "vault.json": vault})
    return "-e", f"@{tmp_path}/vault.json"


def with_our_authority(playbook):
    defaults = "{buildhost.sandbox.sandbox_run: {proxy_ca_path: ~/company-ca.pem}}"
    return playbook.replace("  tasks:", f"  module_defaults: {defaults}\n  tasks:")


APP = {
    "requirements.txt": "own",
    "test_it.py": "import socket, subprocess\ndef test_it():\n    subprocess.run('own', check=True)",
    "web/check.js": "console.log(require('fs').existsSync('junit.xml'))",
}


def test_the_readmes_job(lab, play, outside, private_index, tmp_path):
    app = Repository(outside.site / "team/app.git")
    app.commit({**APP, "test_db.py": "import socket\ndef test_db():\n    socket.create_connection(('db', 5432))"})
    app.git("update-ref", "refs/pull/7/head", "HEAD")
    job = play(with_our_authority(manual.README), *private_index).result
    assert 'failures="0" skipped="0" tests="2"' in (tmp_path / "results/junit.xml").read_text()
    assert ([each["host"] for each in job["egress"]], lab.left()) == (["packages.example.org"], [])


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("play")  # It provides the image and the package index.
def test_the_tutorial_builds_a_pull_request_on_a_second_host(lab, ansible, outside, checkout, sockets, tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    values, *commands = re.findall(r"```sh\n(.*?)```", page, re.S)
    app = Repository(outside.site / "team/tutorial.git")
    install = "python3 -m pip install --target deps -r requirements.txt"
    pipeline = {
        "image": "python:3.13",
        "install": {"script": install},
        "test": {"script": [install, "PYTHONPATH=deps python3 -m pytest"], "only": ["merge_requests"]},
    }
    files = {"requirements.txt": "readme", "test_it.py": "def test_it():\n    import readme"}
    trusted = app.commit({**files, ".gitlab-ci.yml": json.dumps(pipeline)})
    app.git("update-ref", "refs/pull/7/head", app.commit({"test_new.py": "def test_new():\n    pass"}))
    app.git("reset", "--hard", trusted)
    ours = f"CHECKOUT={checkout} LOGIN=builder REPO=http://git.example.org/team/tutorial.git"
    with sshd(sockets, lab.engine.socket) as reach:
        # The host shares this machine's files, so the role must install nothing. The roles' tests cover the install.
        host = {**reach, "ansible_python_interpreter": ansible.python, "sandbox_host_install": False}
        host.update(sandbox_pipeline_host_root=True, sandbox_pipeline_images=["python"])  # The image is a stand-in.
        script = "\n".join([values, ours, commands[0], "cp -r ~/host_vars .", *commands[1:]])
        plant(tmp_path, {"host_vars/builder.json": json.dumps(host), "tutorial.sh": script})
        settings = {"PATH": f"{ansible.bin}:{os.environ['PATH']}", "ANSIBLE_SSH_CONTROL_PATH_DIR": sockets}
        run = ansible.start(
            "/bin/sh", "-e", tmp_path / "tutorial.sh", HOME=tmp_path, ANSIBLE_COLLECTIONS_PATH=None, **settings
        ).wait(0)
    for line in "".join(re.findall(r"```text\n(.*?)```", page, re.S)).splitlines():
        assert line in run.output, run.output
    assert 'failures="0" skipped="0" tests="2"' in (tmp_path / "ci/results/junit.xml").read_text()
    assert re.findall(r"(\d) passed in", (tmp_path / "ci/results/job.log").read_text()) == ["1", "2"]
    assert "2 passed in" in (tmp_path / "ci/request/test/job.log").read_text()
    assert lab.left() == []


def test_a_second_job_gets_the_commit_and_the_artifacts_of_the_first(lab, play, outside):
    lab.client.tag(lab.image, "debian", "12")
    scripts = {"build.sh": "mkdir out; echo $CI_COMMIT_SHA | tee out/app >out/app.map", "test.sh": "cat out/*"}
    commit = Repository(outside.site / "two.git").commit(scripts)
    _, tested = play(manual.TWO_JOBS, "-e", "repo=http://git.test/two.git").results
    assert (tested["steps"][0]["stdout"], tested["commit"], lab.left()) == (commit, commit, [])


def test_a_pull_request_uses_the_releases_cache_and_cannot_change_it(lab, play, project, tmp_path):
    spoil = "import os, readme\ndef test_it():\n    os.remove(readme.__file__)"
    plant(project, {"build.sh": "mkdir out; echo $SIGNING_TOKEN | tee out/signed", "test_it.py": spoil})
    release = play(manual.RELEASE, "-e", "signing_token=hush-hush").result
    assert (release["steps"][1]["stdout"], release["cache"][0]["saved"]) == ("********", True)
    assert (tmp_path / "results/release/out/signed").read_text() == "hush-hush\n"
    assert "already satisfied: readme" in play(manual.PULL_REQUEST).output
    assert 'failures="0" skipped="0" tests="1"' in (tmp_path / "results/pull-request/reports/junit.xml").read_text()
    lab.ok(
        "run",
        **lab.job("ls ~/venv/lib/*/*/readme.py", cache=[{"key": release["cache"][0]["key"], "paths": ["~/venv"]}]),
    )


def test_a_private_index(play, private_index):
    run = play(manual.PRIVATE_INDEX, "-vvv", *private_index)
    assert "Successfully installed own" in run.result["steps"][0]["stdout"]
    assert TOKEN not in run.output


def test_a_database(lab, play, project):
    plant(project, {"schema.sql": "create table users (id int); insert into users values (1), (2);"})
    assert (play(manual.DATABASE).result["steps"][1]["stdout"], lab.left()) == ("2", [])


@pytest.mark.timeout(600)
@pytest.mark.parametrize("ending", ["ctrl_c", "terminate", "close_terminal", "task timeout", "async", "killed module"])
def test_every_ending_takes_the_services_and_the_proxy_along(lab, ansible, outside, stubborn, ending):
    served = Stubborn()
    settings = {
        "allow": ["files.test"],
        "services": [{"name": "db", "image": lab.image, "command": ["sh", "-c", served.shell]}],
    }
    for seconds in longer(12):
        keywords = {"task timeout": {"timeout": seconds}, "async": {"async": seconds, "poll": 1}}.get(ending, {})
        run = ansible.play([task("run", keywords, **lab.job(stubborn.shell, **settings))])
        if stubborn.runs_before(run.has_ended) and served.runs_before(run.has_ended):
            break
        assert keywords, run.wait().output
        wait_for(lambda: not lab.left(), "the teardown after an early timeout")
    if ending == "killed module":
        os.kill(ansible.module_pid(), signal.SIGKILL)
    elif not keywords:
        getattr(run, ending)()
    assert run.wait().rc != 0
    wait_for(lambda: not lab.left(), "the teardown")
    assert stubborn.pids() + served.pids() == []


def test_the_playbook_builds_the_proxys_image_and_rebuilds_it_only_for_other_packages(lab, ansible, outside):
    def build():
        run = ansible.playbook(
            f"{COLLECTION}.proxy_image", "-i", "localhost,", "-c", "local", DOCKER_HOST=lab.engine.url
        )
        return any(result["changed"] for result in run.wait(0).results)

    name = "localhost/buildhost-sandbox-proxy:latest"
    old = lab.client.inspect_image(name)["Id"]  # It does not say which packages it has.
    lab.client.tag(old, lab.prefix)
    lab.client.remove_image(name)
    job = lab.job("wget -qO- files.test/hello", allow=["files.test"])
    lab.fails("run", "ansible-playbook buildhost.sandbox.proxy_image", **job)
    lab.client.tag(old, *name.split(":"))
    assert build() is True
    assert build() is False
    assert lab.client.inspect_image(name)["Id"] != old
    assert lab.ok("run", **job)["steps"][0]["stdout"] == "hello"
