"""An allow-list and services through real Ansible."""

import os
import re
import signal

import pytest

from tests.support.controller import COLLECTION, task
from tests.support.lab import Stubborn
from tests.support.machine import ROOT, wait_for
from tests.support.trees import plant, plant_wheel

pytestmark = [
    pytest.mark.root,
    pytest.mark.xdist_group("workloads"),
    pytest.mark.docker_only("Ansible's part is the same"),
]


def test_the_readmes_job(lab, ansible, outside, toolchain, postgres, tmp_path):
    """The name pypi.org leads to the test's own server."""
    container = lab.client.create_container(toolchain, ["true"])
    settings = (
        "PIP_INDEX_URL=http://pypi.org/readme PIP_TRUSTED_HOST=pypi.org PYTHONPATH=/usr/lib/python3/dist-packages"
    )
    lab.client.commit(container, "python", "3.13", changes=[f"ENV {settings}"])
    lab.client.remove_container(container)
    lab.client.tag(postgres, "postgres", "17")
    wheel = plant_wheel(outside.site, "readme").name
    plant(outside.site, {"readme/readme/index.html": f'<a href="/{wheel}">{wheel}</a>'})
    test = "import readme, socket\ndef test_database():\n    socket.create_connection(('db', 5432))"
    home = plant(tmp_path, {"project/requirements.txt": "readme", "project/test_it.py": test})
    (printed,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    plant(tmp_path, {"job.yml": printed, "hosts": "[build_hosts]\nhost ansible_connection=local"})
    environment = {"HOME": home, "DOCKER_HOST": lab.engine.url, "ANSIBLE_GATHERING": "explicit"}
    lab.prefix = lab.options["label_prefix"] = COLLECTION
    job = (
        ansible.playbook(tmp_path / "job.yml", "-i", tmp_path / "hosts", "-e", "branch=main", **environment)
        .wait(0)
        .result
    )
    assert 'failures="0" skipped="0" tests="1"' in (home / "results/reports/junit.xml").read_text()
    assert [(each["host"], each["allowed"]) for each in job["egress"]] == [("pypi.org", True)]
    assert [name.rpartition("_")[2] for name in lab.left()] == ["data", "seal"]


@pytest.mark.parametrize("ending", ["ctrl_c", "terminate", "close_terminal", "task timeout", "async", "killed module"])
def test_every_ending_takes_the_services_and_the_proxy_along(lab, ansible, outside, stubborn, ending):
    served = Stubborn()
    settings = {
        "allow": ["files.test"],
        "services": [{"name": "db", "image": lab.image, "command": ["sh", "-c", served.shell]}],
    }
    keywords = {"task timeout": {"timeout": 25}, "async": {"async": 25, "poll": 1}}.get(ending, {})
    run = ansible.play([task("run", keywords, **lab.job(stubborn.shell, **settings))])
    stubborn.wait_until_running()
    assert served.pids()
    if ending == "killed module":
        os.kill(ansible.module_pid(), signal.SIGKILL)
    elif not keywords:
        getattr(run, ending)()
    assert run.wait().rc != 0
    wait_for(lambda: not lab.left(), "the teardown")
    assert stubborn.pids() + served.pids() == []


def test_the_playbook_builds_the_proxys_image_and_rebuilds_it_only_for_other_packages(lab, ansible, outside):
    def build():
        flags = "-i", "localhost,", "-c", "local", "-e", f"sandbox_host_docker_host={lab.engine.url}"
        return any(
            result["changed"] for result in ansible.playbook(f"{COLLECTION}.proxy_image", *flags).wait(0).results
        )

    name = "localhost/buildhost-sandbox-proxy:latest"
    old = lab.client.inspect_image(name)["Id"]  # It does not say which packages it has.
    lab.client.tag(old, lab.prefix)
    lab.client.remove_image(name)
    job = lab.job("wget -qO- files.test/hello", allow=["files.test"])
    lab.fails("run", "ansible-playbook buildhost.sandbox.proxy_image", **job)
    lab.client.tag(old, *name.split(":"))
    assert (build(), build()) == (True, False)
    assert lab.client.inspect_image(name)["Id"] != old
    assert lab.ok("run", **job)["steps"][0]["stdout"] == "hello"
