"""The script that turns on userns-remap, with its files in a directory of the test's own and the real kernel."""

import json
import os
import stat
import sys
from pathlib import Path

import pytest

from tests.support.machine import ROOT, sh

pytestmark = pytest.mark.root

DAEMON = "etc/docker/daemon.json"
RUN = """
import json, pathlib, sys
import userns_remap as script
top = pathlib.Path(sys.argv[1])
script.ETC, script.DATA, script.PROGRAMS, script.ACCOUNT = top / "etc", top / "data", str(top / "bin"), sys.argv[3]
print(json.dumps(script.main(sys.argv[2])))
"""


class Machine:
    def __init__(self, top):
        self.top = top
        top.chmod(0o755)
        self.put({"etc/subuid": "deploy:100000:65536\n", "etc/subgid": "deploy:100000:65536\n"})

    def put(self, files):
        for name, text in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(text.replace("TOP", str(self.top)))
            (self.top / name).chmod(0o750)

    def files(self):
        return {path: path.read_text() for path in self.top.rglob("*") if path.is_file()}

    def run(self, action, *, within=(), account="remapped"):
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "roles/sandbox_host/files")}
        return json.loads(sh(*within, sys.executable, "-B", "-c", RUN, self.top, action, account, env=environment))

    def refusal(self, **how):
        before, result = self.files(), self.run("make", **how)
        assert (result["changed"], self.files()) == (False, before)
        return result["msg"]


@pytest.fixture
def machine(sockets):
    return Machine(Path(sockets))  # The parents of tmp_path are closed to others.


@pytest.mark.parametrize("files", [{}, {DAEMON: "\n"}, {"etc/default/docker": '#DOCKER_OPTS="--data-root /x"\n'}])
def test_a_new_docker_is_remapped_but_not_in_check_mode(machine, files):
    machine.put(files)
    (machine.top / "data/lost+found").mkdir(parents=True)
    before = machine.files()
    assert (machine.run("check")["changed"], machine.files()) == (True, before)
    assert machine.run("make")["changed"]
    assert json.loads((machine.top / DAEMON).read_text()) == {"userns-remap": "default"}
    assert "sets it already" in machine.refusal()


def test_the_other_settings_the_owner_the_mode_and_a_link_are_kept(machine):
    settings = {"features": {"containerd-snapshotter": False}, "data-root": f"{machine.top}/new/place"}
    machine.put({"etc/docker/managed.json": json.dumps(settings), "data/unused": ""})
    file = machine.top / "etc/docker/managed.json"
    os.chown(file, 12, 34)
    (machine.top / DAEMON).symlink_to(file)
    assert machine.run("make")["changed"]
    assert json.loads(file.read_text()) == {**settings, "userns-remap": "default"}
    assert (file.stat().st_uid, file.stat().st_gid, stat.S_IMODE(file.stat().st_mode)) == (12, 34, 0o750)
    assert sorted(os.listdir(file.parent)) == ["daemon.json", "managed.json"]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"bin/dockerd": ""}, "is installed already"),
        ({DAEMON: '{"userns-remap": ""}'}, "sets it already"),
        ({DAEMON: '{"userns-remap": "builder"}'}, "sets it already"),
        ({DAEMON: '{"features": {"containerd-snapshotter": true}}'}, "containerd image store"),
        ({DAEMON: "{"}, "is not a JSON object"),
        ({"data/volumes/v/_data/file": ""}, "/data holds data"),
        ({DAEMON: '{"data-root": "TOP/other"}', "other/engine-id": ""}, "/other holds data"),
        ({"etc/default/docker": 'DOCKER_OPTS="--userns-remap=default"'}, "with --userns-remap"),
        ({"etc/systemd/system/docker.service.d/a.conf": "ExecStart=dockerd --data-root /x"}, "with --data-root"),
        ({"etc/subgid": "remapped:100000:1000\n"}, "fewer than 65536 subordinate ids"),
        ({"etc/subuid": "all:100000:4294867000\n"}, "no room for 65536 subordinate uids"),
    ],
)
def test_it_is_left_alone_with_the_reason(machine, files, reason):
    machine.put(files)
    assert reason in machine.refusal()


def test_it_is_left_off_for_an_account_without_ids_and_below_a_closed_directory(machine):
    assert "the user nobody has fewer than" in machine.refusal(account="nobody")
    machine.top.chmod(0o750)
    assert f"could not pass through {machine.top} " in machine.refusal()


def test_it_is_left_off_on_a_host_that_has_few_ids_or_no_user_namespaces(machine):
    few = ["unshare", "--user", "--map-root-user"]
    assert "no room for 65536 subordinate uids from 165536 on" in machine.refusal(within=few)
    # This limit belongs to the new namespace, so the machine's own stays as it is.
    none = [*few, "sh", "-ec", 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"', "sh"]
    assert "cannot run a container in a user namespace" in machine.refusal(within=none)
