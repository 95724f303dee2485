"""The playbooks in the README and the recipes, and the modules' examples, run as they are printed."""

import re
import sys
import textwrap
import zipfile

import pytest
import yaml

from tests.support.fake import Fake
from tests.support.lab import Lab, names
from tests.support.machine import ROOT, sh, wait_for
from tests.support.trees import contents, plant

pytestmark = pytest.mark.root  # They use the default label and well-known image names, so the engine must be private.

EXAMPLES_IN_ORDER = ["create", "copy", "exec", "fetch", "info", "destroy", "run", "prune"]
RECIPES = re.findall(r"## ([^\n]*)\n(?:(?!\n## ).)*?```yaml\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S)
CLONE, KEEP, FOLLOW, SWEEP, CA_SANDBOX = (text for _, text in RECIPES)


@pytest.fixture
def home(tmp_path):
    return plant(tmp_path / "home", {"project/build.sh": "mkdir -p out; echo built | tee out/result.txt"})


@pytest.fixture
def play(lab, ansible, debian, home, tmp_path):
    lab.prefix = "buildhost.sandbox"
    lab.client.tag(debian, "debian", "12")
    lab.client.tag(debian, "python", "3.13")
    (tmp_path / "hosts").write_text("[build_hosts]\nhost ansible_connection=local")

    def run(text, *flags):
        (tmp_path / "printed.yml").write_text(text)
        settings = {"HOME": home, "DOCKER_HOST": lab.engine.url, "ANSIBLE_GATHERING": "explicit"}
        return ansible.playbook(tmp_path / "printed.yml", "-i", tmp_path / "hosts", *flags, **settings).wait(rc=0)

    return run


@pytest.mark.versions
def test_every_modules_examples_work(lab, play, home):
    pages = {path.stem.removeprefix("sandbox_"): path for path in (ROOT / "plugins/modules").glob("*.yml")}
    tasks = "\n".join(yaml.safe_load(pages.pop(name).read_text())["EXAMPLES"] for name in EXAMPLES_IN_ORDER)
    play(f"- hosts: build_hosts\n  tasks:\n{textwrap.indent(tasks, '    ')}")
    assert contents(home / "artifacts") == {"job-42/result.txt": "built with 4 jobs\n", "out/result.txt": "built\n"}
    assert (pages, lab.left()) == ({}, [])


def test_the_readmes_build(lab, play, home):
    (printed,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    play(printed)
    assert (contents(home / "artifacts"), lab.left()) == ({"out/result.txt": "built\n"}, [])


def test_clone_and_install_then_cut_the_network_and_test(lab, play, home, tmp_path):
    """The repository and its one dependency are served inside the private engine's network namespace."""
    gateway = lab.client.inspect_network("bridge")["IPAM"]["Config"][0]["Subnet"].rpartition(".")[0] + ".1"
    site, url, wheel = tmp_path / "site", f"http://{gateway}:8000", "dep-1-py3-none-any.whl"
    test = "import dep, socket\ndef test_offline():\n    assert 'eth' not in str(socket.if_nameindex())"
    repo = plant(site / "repo", {"requirements.txt": f"{url}/{wheel}", "test_it.py": test})
    with zipfile.ZipFile(site / wheel, "w") as archive:
        metadata = {
            "METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1",
            "WHEEL": "Wheel-Version: 1.0",
            "RECORD": "",
        }
        for name, text in {"dep.py": "", **{f"dep-1.dist-info/{key}": text for key, text in metadata.items()}}.items():
            archive.writestr(name, text)
    for command in ("init", "add --all", "commit --message test", "update-server-info"):
        sh("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *command.split(), cwd=repo)
    lab.engine.spawn(
        sys.executable, "-u", "-m", "http.server", "--bind", gateway, "--directory", site, log=site / "log"
    )
    wait_for(lambda: "Serving" in (site / "log").read_text(), "the web server")
    play(CLONE, "-e", f"repo={url}/repo/.git")
    assert 'failures="0" skipped="0" tests="1"' in (home / "reports/junit.xml").read_text()
    assert lab.left() == []


def test_keep_a_failed_sandbox_for_a_look(lab, play):
    job, _, look, _ = play(KEEP).results
    assert (job["failed"], look["stdout"], lab.left()) == (True, "no compiler", [])


def test_follow_a_long_builds_log(lab, play, home):
    play(FOLLOW)
    assert ((home / "build.log").read_text(), lab.left()) == ("built\n", [])


def test_the_fleet_sweep_takes_an_old_sandbox_and_spares_a_young_one(lab, play, sockets):
    with Fake(sockets / "fake.sock") as lab.engine:  # A real engine's clock cannot be set back.
        fleet = Lab(lab.engine, "unused:local")
        fleet.prefix = lab.prefix
        fleet.volume("young", fleet.labels("young"))
        lab.engine.clock_offset = -2 * 86400
        fleet.volume("old", fleet.labels("old"))
        assert (play(SWEEP).result["verified"], fleet.left()) == (True, ["young"])


def test_move_from_ca_sandbox(lab, play):
    lab.prefix = "ca.sandbox"
    lab.sandbox()
    listed, _ = play(CA_SANDBOX).results
    assert (names(listed["sandboxes"]), lab.left()) == (["box"], ["box-vol"])
