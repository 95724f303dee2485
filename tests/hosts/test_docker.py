"""The engine inside a sandbox, on cgroup v2 with AppArmor. It is the one that Debian 13 would build."""

import base64

import pytest

from tests.docker.jobs import IMPORT_BASE, docker_job, outputs
from tests.docker.test_promises import BAD, start_stubborn
from tests.docker.test_tools import (  # noqa: F401
    test_a_buildkit_build_installs_a_package_through_the_allow_list,
    test_a_python_test_uses_testcontainers,
    test_compose_runs_a_project_with_postgresql,
    with_postgres,
)
from tests.support import debian_mirror, docker_tools, images
from tests.support.guest import PATIENCE
from tests.support.helper_images import import_helper

from .test_conformance import wait_for_copies

pytestmark = pytest.mark.user_namespace


@pytest.fixture(scope="module")
def docker_client(engine):
    """The guest's disk is small, so the images go again."""
    with engine.client(timeout=PATIENCE) as client:
        names = import_helper(client, "docker", "trixie"), docker_tools.import_client(client)
        yield names[1]
        client.remove_image(names[0])
        images.remove_with_derived(client, names[1])


@pytest.fixture
def debian(engine, lab):
    with engine.client(timeout=PATIENCE) as client:
        name = images.import_debian(client)
        yield name
        lab.clear()
        images.remove_with_derived(client, name)


@pytest.fixture
def package_host(host):
    for name in ("Packages", "jq.deb", "libjq1.deb", "libonig5.deb"):
        content = base64.b64encode((debian_mirror.files() / "debian" / name).read_bytes()).decode()
        host.guest.sh(f"mkdir -p /srv/site/debian; base64 -d >/srv/site/debian/{name}", content)
    return "files.test"


def test_a_deadline_ends_a_privileged_inner_container_and_a_teardown_leaves_nothing(host, lab, docker_client, stubborn):
    count_traces = "ip -br link | wc -l; grep -c . /proc/$(pgrep -o 'dockerd|podman')/mountinfo; pgrep -c dockerd || :"
    before = host.guest.sh(count_traces)
    lab.create(image=docker_client, docker=True)
    lab.ok("exec", name="box", shell=f"{IMPORT_BASE}; {start_stubborn(stubborn)}")
    wait_for_copies(host, stubborn, 2)
    assert lab.fails("exec", "timed out", name="box", command="sleep 999", timeout=10)["stopped"]
    assert host.guest.count(stubborn.mark) == 0
    assert lab.ok("exec", name="box", command="docker images --format {{.Repository}}", start=True)["stdout"] == "base"
    lab.ok("destroy", name="box")
    assert (lab.left(), host.guest.sh(count_traces)) == ([], before)


def test_an_inner_container_cannot_raise_the_memory_limit_and_its_kill_fails_the_job(lab, docker_client):
    hog = """
        mkdir /m; mount -t cgroup2 none /m; cat /m/memory.max
        echo max >/m/memory.max; echo max >/m/memory.swap.max; dd if=/dev/zero of=/dev/null bs=700M count=1
    """
    job = docker_job(lab, docker_client, f"{BAD} --cgroupns private base sh -c '{hog}' || echo $?", memory="500M")
    result = lab.fails("run", "inner engine ran out of memory", **job)
    assert outputs(result)[0].split() == [str(500 * 2**20), "137"], result["steps"][1]["stderr"]
    assert (result["failure_kind"], lab.left()) == ("limit", [])


@pytest.mark.user
def test_a_rootless_engine_without_nsdelegate_is_refused(host, lab, docker_client):
    remount = "mount --options-source disable --options-mode ignore -t cgroup2 cgroup2 /sys/fs/cgroup -o remount,"
    host.guest.sh(f"{remount}memory_recursiveprot; ! grep nsdelegate /proc/mounts")
    try:
        result = lab.fails("run", "could raise its own limits", "nsdelegate", **docker_job(lab, docker_client))
    finally:
        host.guest.sh(f"{remount}memory_recursiveprot,nsdelegate")
    assert (result["steps"], lab.left()) == ([], [])
