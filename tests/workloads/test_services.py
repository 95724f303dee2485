"""Real PostgreSQL and Redis, and small servers for the cases that need no database."""

import pytest

from tests.support import proxy as faults
from tests.support.machine import processes, wait_for
from tests.support.trees import plant

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("workloads")]

PASSWORD = "correct-horse"


def sql(statement):
    return {"argv": ["psql", "-h", "db", "-U", "postgres", "-Atqc", statement], "env": {"PGPASSWORD": PASSWORD}}


@pytest.fixture
def database(toolchain, postgres):
    return {"image": toolchain, "services": [{"name": "db", "image": postgres, "env": {"POSTGRES_PASSWORD": PASSWORD}}]}


@pytest.fixture
def web(lab):
    serve = "mkdir -p /data/www; cd /data/www; echo $(id -u) >>starts; exec httpd -f -p 80"
    ready = "wget -qO- 127.0.0.1/starts"
    return {"name": "web", "image": lab.image, "command": ["sh", "-c", serve], "writable": ["/data"], "ready": ready}


def test_postgresql_and_redis_need_only_a_name_an_image_and_their_env(lab, database, redis):
    database["services"].append({"name": "cache", "image": redis})
    steps = sql("select 6 * 7"), "redis-cli -h cache save", "grep -h '^Uid' /proc/[0-9]*/status | cut -f2 | sort -u"
    result = lab.ok("run", **lab.job(*steps, **database))
    uids = "1000\n65532\n65533" if lab.engine.podman else "1000\n65533\n999"  # Podman does not tell a file's owner.
    assert [step["stdout"] for step in result["steps"]] == ["42", "OK", uids]
    assert (result["warnings"], lab.left()) == ([], [])


def test_a_services_env_is_masked_in_the_message_of_a_failed_step(lab, web):
    job = lab.job(f"printf 'denied: %s' {PASSWORD}; exit 1", services=[{**web, "env": {"PASSWORD": PASSWORD}}])
    lab.fails("run", "denied: ********", **job)


def test_a_timeout_ends_what_the_build_started_through_the_database_and_the_data_comes_back(lab, database, stubborn):
    lab.create(**database)
    lab.ok("exec", name="box", **sql("create table kept as select 'row'"))
    lab.ok("exec", name="box", **sql(f"copy kept to program 'setsid {stubborn.mark} & setsid {stubborn.mark} & cat'"))
    stubborn.wait_until_running()
    assert lab.fails("exec", name="box", command="sleep 99", timeout=0.5)["stopped"]
    assert (stubborn.pids(), lab.ok("info")["sandboxes"][0]["services"]) == ([], [{"name": "db", "state": "stopped"}])
    lab.engine.end(15)
    lab.engine.start()
    assert (lab.create(**database)["changed"], lab.create(**database)["changed"]) == (True, False)
    assert lab.ok("exec", name="box", **sql("table kept"))["stdout"] == "row"


def test_the_lease_ends_services_and_the_proxy_with_the_daemon_frozen(lab, outside, stubborn):
    def squids():
        return {pid for pid, _, words in processes() if words.startswith("squid -N")}

    before = squids()
    service = {"name": "busy", "image": lab.image, "command": ["sh", "-c", stubborn.shell]}
    lab.ok("run", **lab.job("true", services=[service]))  # So that no image is derived during the lease.
    lab.create(ttl=22, services=[service], allow=["files.test"])
    stubborn.wait_until_running()
    ours = squids() - before
    with lab.engine.frozen():
        assert ours
        stubborn.wait_until_gone()
        wait_for(lambda: not ours & squids(), "the proxy to end")


@pytest.mark.parametrize("network", [{"network": "bridge"}, {"allow": ["files.test"]}], ids=["bridge", "allow"])
def test_a_service_is_reached_before_a_cut_after_it_and_after_a_restart(lab, outside, web, network):
    get = "wget -Y off -qO- web/starts"
    hangs = {"shell": "sleep 99", "timeout": 0.5, "allow_failure": True}
    job = lab.job(get, {"shell": get, "network": "none"}, hangs, get, services=[web], **network)
    if lab.engine.podman and "network" in network:
        result, restarted = lab.fails("run", "Step 4 of 4", "loopback is down", **job), ""
    else:
        result, restarted = lab.ok("run", **job), "65532\n65532"
    assert [step["stdout"] for step in result["steps"]] == ["65532", "65532", "", restarted]
    assert (result["dead_services"], lab.left()) == ([], [])


def test_another_sandbox_does_not_reach_a_service(lab, web):
    lab.create(services=[web], network="bridge")
    address = lab.sh("ip -o -4 address show eth0 | awk '{print $4}' | cut -d/ -f1")
    get = f"timeout 3 wget -qO- {address}/starts"
    assert lab.sh(get) == "65532"
    assert lab.fails("run", **lab.job(get, network="bridge"))["steps"][0]["stdout"] == ""


def test_other_settings_are_named_without_their_values(lab, web):
    lab.create(services=[web])
    changed = {**web, "env": {"P": PASSWORD}, "memory": "1g"}
    words = "service web's env is another value", "memory is 2GiB, not 1GiB"
    assert PASSWORD not in str(lab.fails("create", *words, name="box", image=lab.image, services=[changed]))
    lab.fails("create", "service web is present, not absent", name="box", image=lab.image)
    lab.create(recreate=True)
    assert lab.left() == [f"{lab.prefix}_box", f"{lab.prefix}_box_workspace"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"command": ["sh", "-c", "echo bad $P; exit 3"], "ready": "false"}, "exited with code 3.\n  db| bad ********"),
        (
            {"command": "sh -c 'echo slow; sleep 99'", "ready": "sleep 99", "ready_timeout": 2},
            "not ready in 2 s: its ready command did not succeed.\n  db| slow",
        ),
    ],
    ids=["exits", "hangs"],
)
def test_a_service_that_is_never_ready_fails_the_task_and_all_is_taken_back(lab, web, settings, words):
    services = [web, {"name": "db", "image": lab.image, "env": {"P": PASSWORD}, **settings}]
    result = lab.fails("run", "The service db", words, **lab.job("true", services=services, keep="on_failure"))
    assert (result["steps"], result["verified"], lab.left()) == ([], True, [])


def test_the_source_is_copied_in_while_a_service_starts_and_the_steps_wait_for_both(lab, proxy, web, tmp_path):
    def open_the_gate():
        (service,) = [each for each in lab.client.containers() if each["Names"][0].endswith("service-web")]
        lab.client.exec_start(lab.client.exec_create(service, ["touch", "/data/gate"]))

    src = plant(tmp_path / "src", {"Makefile": "copied "})
    web["command"][2] = f"until [ -e /data/gate ]; do sleep 0.1; done; sleep 1; {web['command'][2]}"
    proxy.on("HEAD /containers/.*/archive.*Makef", faults.before(open_the_gate), times=1)  # The look after the copy.
    job = lab.job("cat Makefile; wget -qO- web/starts | wc -l", src=str(src), services=[{**web, "ready_timeout": 60}])
    assert lab.ok("run", **job)["steps"][0]["stdout"] == "copied 1"


def test_a_copy_that_fails_does_not_hide_a_service_that_has_died(lab, proxy, tmp_path):
    def wait_for_its_end():
        wait_for(lambda: lab.client.containers(all=True, filters={"label": lab.prefix, "exited": 3}), "its end")

    service = {"name": "db", "image": lab.image, "command": ["sh", "-c", "echo boom; exit 3"], "ready": "false"}
    job = lab.job("true", src=str(plant(tmp_path / "src", {"Makefile": ""})), services=[service], keep="on_failure")
    proxy.on("HEAD /containers/.*/archive.*Makef", faults.before(wait_for_its_end, faults.refuse(500)))
    result = lab.fails("run", "The service db died", "db| boom", **job)
    assert ([each["op"] for each in result["failures"]], lab.left()) == (["stat-path"], [])


def test_a_job_that_runs_out_of_time_for_a_service_names_it(lab, web):
    lab.ok("run", **lab.job("true", services=[web]))  # So that no image is derived in that time.
    job = lab.job("true", services=[{**web, "ready": "false"}], timeout=20)
    result = lab.fails("run", "timed out after 20 s", "to be ready: service web", **job)
    assert (result["rc"], lab.left()) == (124, [])


def test_a_sandbox_that_is_removed_during_the_restore_is_not_blamed_on_a_service(lab, proxy, web):
    def destroy():
        lab.ok("destroy", name="box", **lab.engine.options)

    cache = [{"key": "deps", "paths": ["deps"], "save": True}]
    lab.ok("run", **lab.job("mkdir deps", cache=cache))
    proxy.on("POST /containers/.*/wait", faults.before(destroy), times=1)
    result = lab.fails("run", "was removed while", **lab.job("true", name="box", cache=cache, services=[web]))
    assert (result["steps"], result["failures"], lab.client.containers(filters={"label": lab.prefix})) == ([], [], [])


def test_two_services_on_one_port_are_refused_also_with_a_ready_command(lab, postgres):
    services = [{"name": name, "image": postgres, "ready": "pg_isready -h 127.0.0.1"} for name in "ab"]
    lab.fails("run", "both use port 5432", **lab.job("true", services=services))
    assert lab.left() == []


@pytest.mark.docker_only("Podman does not tell a kill for memory from another")
def test_a_service_that_ran_out_of_memory_is_named_after_a_deadline_too(lab):
    service = {"name": "fat", "image": lab.image, "memory": "16m", "command": "sh -c 'nc -l -p 7; exec tail /dev/zero'"}
    step = {"shell": "until echo | nc fat 7; do sleep 0.1; done; sleep 99", "timeout": 5}
    result = lab.fails("run", "The service fat ran out of memory", **lab.job(step, services=[service]))
    assert (result["timed_out"], result["dead_services"]) == (True, ["fat"])


@pytest.mark.parametrize("code", [0, 1])
def test_a_service_that_died_is_named(lab, code):
    service = {"name": "once", "image": lab.image, "command": "sh -c 'nc -l -p 7000; echo bye; exit 5'"}
    step = f"until echo | nc once 7000; do sleep 0.1; done; sleep 2; exit {code}"
    result = lab.run("run", **lab.job(step, services=[service]))
    assert (result["failed"], result["dead_services"]) == (bool(code), ["once"])
    assert "The service once died during the job, with code 5" in result["msg"] + "".join(result["warnings"])
