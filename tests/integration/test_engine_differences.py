"""Inputs that the engines treat differently. A user gets the same result on each of them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.buildhost.sandbox.plugins.module_utils._core.engine.deadline import Cancellation
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.engine.endpoint import Endpoint
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.engine.engine import Engine
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.engine.podman import DOCKER, PODMAN
from tests.support import proxy as faults
from tests.support.machine import ROOT, wait_for
from tests.support.trees import contents, plant

INTERFACES = "ls /sys/class/net | xargs"
REFUSE_KILLS = 'case " $* " in *" kill "*) echo "the runtime refuses" >&2; exit 1;; esac'


def only_container(result):
    (container,) = result["sandbox"]["containers"]
    return container["id"]


@pytest.fixture
def podman(engine):
    if not engine.podman:
        pytest.skip("Docker signals the process itself when the runtime does not")
    return engine


@pytest.mark.root
def test_a_sandbox_that_cannot_be_stopped_is_reported_as_remaining(lab, podman, stubborn):
    container = only_container(lab.create())
    with podman.before_runc(REFUSE_KILLS):
        result = lab.fails("exec", name="box", shell=stubborn.shell, timeout=2)
        wait_for(stubborn.pids, "the command, which nothing has stopped")
    lab.client.kill(container)
    assert [each["id"] for each in result["remaining"]] == [container], result["msg"]


@pytest.mark.root
def test_a_stop_that_fails_is_followed_by_a_kill(lab, podman, stubborn, tmp_path):
    lab.create()
    refused = tmp_path / "refused"
    once = f'case " $* " in *" kill "*) [ -e {refused} ] || {{ : >{refused}; exit 1; }};; esac'
    with podman.before_runc(once):
        result = lab.fails("exec", name="box", shell=stubborn.shell, timeout=2)
    assert refused.exists()
    assert result["remaining"] == []
    stubborn.wait_until_gone()


@pytest.mark.parametrize("target", ["build/v1", "/work/repo/build/v1"])
def test_an_artifact_that_is_a_link_to_a_directory_arrives_under_its_own_name(lab, tmp_path, target):
    script = f"mkdir -p build/v1; echo -n made >build/v1/f; ln -s {target} dist"
    lab.ok("run", **lab.job(script, artifacts=["dist"], dest=str(tmp_path)))
    assert contents(tmp_path) == {"dist/f": "made"}


def test_an_artifact_that_is_a_link_to_a_file_arrives_under_its_own_name(lab, tmp_path):
    lab.ok("run", **lab.job("echo -n made >app-1; ln -s app-1 app", artifacts=["app"], dest=str(tmp_path)))
    assert contents(tmp_path) == {"app": "made"}


@pytest.mark.root
@pytest.mark.parametrize("remove", [os.unlink, shutil.rmtree], ids=["file", "directory"])
def test_a_fetch_is_not_ok_without_the_files_that_come_after_one_that_vanished(lab, proxy, tmp_path, remove):
    container = only_container(lab.create())
    # The first file is more than the sockets hold, so the engine is still sending it when the second goes.
    make = "touch" if remove is os.unlink else "mkdir"
    lab.sh(f"mkdir out; cd out; head -c 20000000 /dev/zero >a; {make} b; echo -n last >c")
    (mount,) = [each for each in lab.client.inspect_container(container)["Mounts"] if each["Destination"] == "/work"]
    doomed = Path(lab.client.inspect_volume(mount["Name"])["Mountpoint"], "repo/out/b")

    def remove_midway(exchange):
        passed = 0

        def take(data):
            nonlocal passed
            passed += len(data)
            if passed > 100_000 and doomed.exists():
                remove(doomed)
            exchange.client.sendall(data)

        exchange.forward(take)

    proxy.on(r"GET /containers/\w+/archive", remove_midway)
    result = lab.run("fetch", name="box", src="out/", dest=str(tmp_path))
    assert not doomed.exists()
    assert sorted(os.listdir(tmp_path)) == ([] if result["failed"] else ["a", "c"]), result["msg"]


@pytest.fixture
def cut_and_stopped(lab):
    container = only_container(lab.create(network="bridge"))
    lab.create(network="none")
    lab.client.stop(container, timeout=0)
    return container


def test_a_sandbox_that_was_cut_and_stopped_starts_again_without_a_network(lab, cut_and_stopped):
    assert only_container(lab.create(network="none")) == cut_and_stopped
    assert lab.sh(INTERFACES) == "lo"


def test_a_sandbox_that_was_cut_and_stopped_gets_a_network_only_by_recreate(lab, cut_and_stopped):
    lab.fails("create", "network is", name="box", image=lab.image, network="bridge")
    lab.create(network="bridge", recreate=True)
    assert lab.sh(INTERFACES) == "eth0 lo"


@pytest.mark.parametrize("name", ["app/[slug]/page.tsx", "a*b", "back\\slash", "open[", "what?"])
def test_a_name_that_looks_like_a_pattern_is_copied_and_fetched(lab, tmp_path, name):
    lab.create()
    lab.ok("copy", name="box", src=f"{plant(tmp_path / 'src', {name: 'page'})}/", dest=".")
    lab.ok("fetch", name="box", src=name, dest=f"{tmp_path}/back/")
    assert contents(tmp_path / "back") == {os.path.basename(name): "page"}


def test_a_fetch_does_not_take_the_directory_that_its_src_would_match_as_a_pattern(lab, tmp_path):
    lab.create()
    lab.sh("mkdir '[s]' s; echo -n right >'[s]/f'; echo -n wrong >s/f")
    lab.ok("fetch", name="box", src="[s]/", dest=str(tmp_path))
    assert contents(tmp_path) == {"f": "right"}


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("target", ["not-yet", "z"], ids=["dangling", "loop"])
def test_a_copy_whose_last_entry_is_a_link_to_nothing_is_ok(lab, tmp_path, target, stopped):
    container = only_container(lab.create())
    if stopped:
        lab.client.stop(container, timeout=0)
    lab.ok("copy", name="box", src=f"{plant(tmp_path, {'a': 'x', 'z': ('link', target)})}/", dest=".")
    lab.create()
    assert lab.sh("readlink z") == target


def test_files_that_the_image_has_in_the_workspace_stay_out_of_it(lab, image_made_by):
    lab.create(image=image_made_by("mkdir -p /work/repo; touch /work/repo/stale"))
    assert lab.sh("ls -A") == ""


def test_the_workspace_is_usable_whoever_owns_its_path_in_the_image(lab, image_made_by):
    lab.create(image=image_made_by("mkdir -m 700 /work; chown 7:7 /work"))
    lab.sh("touch /work/repo/f")


@pytest.mark.root
def test_a_missing_credential_helper_is_named(lab, registry, make_image, tmp_path, monkeypatch):
    image = registry.publish(make_image("ENV PULLED=1"), lab.prefix)
    (tmp_path / "config.json").write_text(json.dumps({"credsStore": "absent"}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    result = lab.fails("create", "docker-credential-absent", name="box", image=image)
    assert "cannot reach" not in result["msg"]
    assert lab.left() == []
    lab.create()  # An image that is already there needs no credentials.


@pytest.mark.root
@pytest.mark.docker_only("Podman's default pools have room for tens of thousands of networks")
def test_a_bridge_sandbox_with_no_subnet_left_names_the_engines_setting(lab):
    # These four cover what thirty sandboxes would take of Docker's default pools.
    for number, subnet in enumerate(["172.18.0.0/15", "172.20.0.0/14", "172.24.0.0/13", "192.168.0.0/16"]):
        lab.client.create_network(lab.full(f"taken{number}"), ipam={"Config": [{"Subnet": subnet}]})
    before = lab.left()
    result = lab.run("create", name="box", image=lab.image, network="bridge")
    assert (result["failed"], lab.left()) == (True, before)
    assert "default-address-pools" in result["msg"]


def test_a_ping_tells_the_kind_of_engine_and_its_api(lab, proxy):
    endpoint = Endpoint(proxy.url)
    Engine(endpoint, 60, 60, Cancellation()).connect()
    assert proxy.calls == ["GET /_ping"]
    assert endpoint.version == lab.client.version(api_version=False)["ApiVersion"]
    assert endpoint.traits == (PODMAN if lab.engine.podman else DOCKER)


def test_a_create_that_loses_the_race_for_its_workspace_asks_again(lab, proxy):
    lost = faults.refuse(500, 'adding volume to state: name "box_workspace" is in use: volume already exists')
    rule = proxy.on("POST /volumes/create", lost, times=1)
    lab.create()
    assert (rule.hits, lab.sh("echo works")) == (1, "works")


@pytest.mark.root
@pytest.mark.docker_only("The role asks only Docker")
def test_the_role_refuses_a_data_size_exactly_where_the_images_would_be_outside_it(lab):
    program = ROOT / "roles/sandbox_host/files/image_store.py"
    ran = subprocess.run([sys.executable, program, lab.engine.url], capture_output=True, text=True, check=False)
    has_own_store = any((lab.engine.directory / "data").glob("**/image/overlay2/repositories.json"))
    assert (ran.returncode, "containerd image store" in ran.stderr) == ((0, False) if has_own_store else (1, True))
