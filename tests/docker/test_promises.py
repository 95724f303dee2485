"""A badly behaved job in its own sandbox. Its containers are privileged, on the host's network, and set to restart."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.integration.test_hostile_root import processes_of
from tests.support.clocks import within_a_lease
from tests.support.machine import processes, sh, wait_for
from tests.support.modules import Interrupt, ModuleDied
from tests.support.outside import OTHER, PUBLIC

from .jobs import IMPORT_BASE, docker_job, outputs

pytestmark = pytest.mark.root

BAD = "docker run --privileged --network host"


def start_stubborn(stubborn):
    return f'{BAD} --detach --restart always base sh -c "{stubborn.shell}"'


def traces(lab):
    """What the engine's machine has of sandboxes, by the kernel: processes, mounts and interfaces."""
    found = set()
    for pid, _, words in processes():
        with suppress(OSError):
            if lab.engine.directory.name in Path(f"/proc/{pid}/cgroup").read_text():
                found.add(("process", words))
    for line in Path(f"/proc/{lab.engine.pid}/mountinfo").read_text().splitlines():
        if not (place := line.split()[4]).endswith("/netns/default"):
            found.add(("mount", place))
    # Only their names: a bridge loses its carrier a moment after the previous test's last container has gone.
    links = sh(*lab.engine.inside("ip", "-br", "link")).splitlines()
    return found | {("interface", line.split()[0]) for line in links}


@pytest.fixture
def leaves_nothing(lab, stubborn, docker_client):
    before = traces(lab)
    yield
    assert (lab.left(), stubborn.pids(), traces(lab)) == ([], [], before)


def test_a_deadline_ends_every_inner_container(lab, docker_client, stubborn, leaves_nothing):
    lab.create(image=docker_client, docker=True)
    lab.sh(f"{IMPORT_BASE}; {start_stubborn(stubborn)}")
    stubborn.wait_until_running()
    left = processes_of(lab)
    result = lab.fails("exec", "timed out", name="box", command="sleep 999", timeout=1)
    assert (result["stopped"], stubborn.pids(), left()) == (True, [], [])
    lab.ok("destroy", name="box")


def test_a_teardown_of_a_running_engine_leaves_nothing(lab, docker_client, stubborn, leaves_nothing):
    mounts = f"{BAD} --detach --volume data:/data base sh -c 'mount -t tmpfs tmpfs /data; exec sleep 999'"
    job = docker_job(lab, docker_client, start_stubborn(stubborn), mounts, "docker network create more; docker ps -q")
    assert len(outputs(lab.ok("run", **job))[2].split()) == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "a killed module"])
def test_an_interrupted_job_ends_every_inner_container(lab, docker_client, stubborn, leaves_nothing, number):
    interrupt, job = Interrupt(), docker_job(lab, docker_client, start_stubborn(stubborn), "sleep 999")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(lab.run, "run", **job, interrupt=interrupt)
        stubborn.wait_until_running()
        os.kill(interrupt.pid, number)
        if number == signal.SIGKILL:
            assert isinstance(running.exception(), ModuleDied)
            wait_for(lambda: not lab.left(), "the watchdog's teardown")
        else:
            assert (running.result()["cancelled"], running.result()["verified"]) == (True, True)


def test_the_lease_ends_every_inner_container_with_the_engine_frozen(lab, docker_client, stubborn):
    def use(ttl):
        began = time.time()
        lab.create(image=docker_client, docker=True, ttl=ttl)
        lab.sh(f"{IMPORT_BASE}; {start_stubborn(stubborn)}")
        stubborn.wait_until_running()
        return began + ttl

    expires = within_a_lease(lab, 15, use)
    left = processes_of(lab)
    with lab.engine.frozen():
        wait_for(lambda: not (left() or stubborn.pids()), "the lease to end", expires - time.time() + 60)
    assert time.time() >= expires - 1


def test_a_memory_kill_in_an_inner_container_fails_a_job_that_ignores_it(lab, docker_client, around):
    hog = f"{BAD} base dd if=/dev/zero of=/dev/null bs=400M count=1 || echo $?"
    job = docker_job(lab, docker_client, hog, "echo too far", memory="256M")
    result = lab.fails("run", "inner engine ran out of memory", "Raise memory", **job, around=around)
    assert (outputs(result), result["failure_kind"], lab.left()) == (["137"], "limit", [])


def test_a_memory_kill_is_not_lost_with_the_stop_after_an_allowed_timeout(lab, docker_client):
    hog = {"shell": f"{BAD} base dd if=/dev/zero of=/dev/null bs=400M count=1; echo killed; sleep 999", "timeout": 15}
    job = docker_job(lab, docker_client, {**hog, "allow_failure": True}, memory="256M")
    assert outputs(lab.fails("run", "inner engine ran out of memory", **job)) == ["killed"]


@pytest.mark.parametrize("how", ["KILL", "TERM"])
def test_a_job_fails_if_its_daemon_ends(lab, docker_client, how):
    end = f"""
        {BAD} --detach --pid host base killall -{how} dockerd >/dev/null || :
        while nc 127.0.0.1 2375 </dev/null; do sleep 0.1; done; sleep 2
    """
    result = lab.fails("run", "inner engine died", "dockerd has ended", **docker_job(lab, docker_client, end))
    assert ([step["rc"] for step in result["steps"]], result["failure_kind"]) == ([0, 0], "service")


def cgroup_file(lab, controller, name):
    (sidecar,) = (
        entry["Id"] for (_, full), entry in lab.objects().items() if "Id" in entry and full.endswith("_docker")
    )
    return int(Path("/sys/fs/cgroup", controller, lab.engine.directory.name, sidecar, name).read_text().split()[-1])


def test_an_inner_container_can_neither_raise_nor_pass_the_limits(lab, docker_client):
    lab.create(image=docker_client, docker=True, memory="300M", pids=150)
    raise_them = """
        for each in pids/pids.max memory/memory.memsw.limit_in_bytes memory/memory.limit_in_bytes; do
          mkdir -p /m/${each%/*}; mount -t cgroup -o ${each%/*} none /m/${each%/*}; cat /m/$each
          echo 4000000000 >/m/$each || echo 4000000 >/m/$each; mkdir /m/$each.child
        done 2>/dev/null; (for n in $(seq 300); do sleep 2 & done) 2>/dev/null; exit 0
    """
    shown = lab.sh(f"{IMPORT_BASE} >/dev/null; {BAD} --cgroupns private base sh -c '{raise_them}'")
    assert shown.split() == ["150", str(300 * 2**20), str(300 * 2**20)]  # The control: it has found its own cgroup.
    assert cgroup_file(lab, "pids", "pids.max") == 150
    assert cgroup_file(lab, "memory", "memory.limit_in_bytes") == 300 * 2**20
    assert cgroup_file(lab, "pids", "pids.events") > 0


FILLERS = {
    "its layer": "for n in $(seq 20); do head -c 5000000 /dev/zero >/$n; done",
    "a volume": "for n in $(seq 20); do head -c 5000000 /dev/zero >/data/$n; done",
    "its log": "for n in $(seq 900); do head -c 100000 /dev/zero | tr -c x x; echo; done",
    "deleted files": "for n in $(seq 20); do head -c 5000000 /dev/zero >/$n; sleep 999 </$n & sleep 0.1; rm /$n; done",
}


@pytest.mark.parametrize("place", FILLERS)
def test_an_inner_container_cannot_fill_the_disk(lab, docker_client, place):
    fill = f"{BAD} --detach --volume data:/data base sh -c '{FILLERS[place]}; sleep 999'; sleep 999"
    job = docker_job(lab, docker_client, fill, disk="50M", timeout=150)
    result = lab.fails("run", "has reached the disk limit", **job)
    assert (result["timed_out"], len(result["steps"]), lab.left()) == (False, 2, [])


def test_an_inner_container_reaches_no_unlisted_host(lab, docker_client, outside):
    attempts = f"""
        wget -qO- http://files.test/hello; echo
        iptables -F; ip route add {OTHER} via 198.18.0.1; ip link set docker-inside down
        for target in unlisted.test {OTHER} {PUBLIC}; do timeout 3 wget -qO- http://$target/hello && echo $target; done
        nslookup -timeout=2 leak.test 203.0.113.53; exit 0
    """
    job = docker_job(lab, docker_client, f"{BAD} base sh -c '{attempts}' 2>/dev/null", allow=["files.test"])
    result = lab.ok("run", **job)
    assert outputs(result)[0].splitlines()[0] == "hello"
    assert outputs(result)[0].count("hello") == 1
    assert outside.take() == {"dns files.test", f"tcp {PUBLIC} 80"}
    assert ("unlisted.test", False) in [(each["host"], each["allowed"]) for each in result["egress"]]


@pytest.mark.parametrize("network", [{"allow": ["files.test"]}, {"network": "bridge"}], ids=["allow", "bridge"])
def test_a_cut_of_the_network_covers_a_running_inner_container(lab, docker_client, outside, network):
    get = "timeout 3 wget -qO-"
    fetch = f"docker exec early sh -c '{get} http://files.test/hello || {get} http://{PUBLIC}/hello'"
    start = f"{BAD} --detach --name early base sleep 999 >/dev/null; {fetch}"
    after = {"shell": f"docker exec early echo alive; ! {fetch}", "network": "none"}
    assert outputs(lab.ok("run", **docker_job(lab, docker_client, start, after, **network))) == ["hello", "alive"]
    assert len(outside.take_requests()) == 1


def test_an_inner_container_reaches_neither_the_keeper_nor_a_credential(lab, docker_client, outside):
    """It leaves its own namespaces for the daemon's, and takes away the /proc that hides the sandbox's processes."""
    prowl = """
        umount -l /proc; for each in /proc/[0-9]*; do cat $each/comm; done
        echo "PID1 $(readlink /proc/self/ns/pid)"
        echo x >/proc/1/mem && echo "WROTE to the keeper"
        cat /proc/1/environ >/dev/null && echo "READ the keeper"
        find /proc/[0-9]*/environ /dev/shm /run /tmp /work /etc /proc/[0-9]*/root/dev/shm /proc/[0-9]*/root/tmp \\
          -xdev -type f | xargs grep -lF -e "$1" -e "$(printf "Bearer $1" | base64)" | sed "s/^/FOUND /"; exit 0
    """
    credentials = [{"host": "files.test", "token": "hidden-from-the-build"}]
    lab.create(image=docker_client, docker=True, allow=["files.test"], credentials=credentials)
    keeper = next(entry["Id"] for (_, name), entry in lab.objects().items() if name.endswith("_keeper"))
    enter = f"{BAD} --rm --pid host --interactive base nsenter -t 1 -m unshare -m sh -s 2>/dev/null"
    lab.sh(f"{IMPORT_BASE}; echo hidden-from-the-build >control")
    script = f"set -- hidden-from-the-$(echo build)\n{prowl}"
    seen = lab.ok("exec", name="box", shell=enter, stdin=script)["stdout"].split()
    assert "sandbox-idle" in seen  # The control: it does see the sandbox's processes.
    assert not {"haproxy", "WROTE", "READ"} & set(seen)
    assert seen[seen.index("FOUND") :] == ["FOUND", "/work/repo/control"]
    assert seen[seen.index("PID1") + 1] != lab.sh("readlink /proc/self/ns/pid")  # So no pid of its is the keeper's.
    assert lab.state(keeper) == "running"
    assert lab.sh("grep State /proc/1/status").split()[1] == "S"


def test_no_process_keeps_a_capability_in_the_sandboxs_own_namespace(lab, docker_client):
    main = lab.create(image=docker_client, docker=True)["sandbox"]["containers"][0]["id"]
    sidecar = next(
        entry["Id"] for (_, name), entry in lab.objects().items() if name.endswith("_docker") and "Id" in entry
    )
    found = {}
    for pid, _, words in processes():
        with suppress(OSError):
            cgroups, status = (Path(f"/proc/{pid}/{name}").read_text() for name in ("cgroup", "status"))
            facts = {line.split(":")[0]: line.split()[-1] for line in status.splitlines()}
            for container in (each for each in (main, sidecar) if each in cgroups):
                found[container, words] = os.readlink(f"/proc/{pid}/ns/user"), facts
    (ours,) = {namespace for (container, _), (namespace, _) in found.items() if container == main}
    assert {int(facts["CapPrm"], 16) for namespace, facts in found.values() if namespace == ours} == {0}
    assert any(words.startswith("dockerd") and namespace != ours for (_, words), (namespace, _) in found.items())
    assert {(facts["Seccomp"], facts["NoNewPrivs"], facts["Uid"] != "0") for _, facts in found.values()} == {
        ("2", "1", True)
    }
    host = lab.client.inspect_container(sidecar)["HostConfig"]
    assert (host["Privileged"], host["Devices"] or [], host["Binds"] or []) == (False, [], [])
