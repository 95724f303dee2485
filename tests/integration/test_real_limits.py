"""An engine's inspect repeats the request. Here the runtime drops a setting behind its back."""

import pytest

from tests.support import proxy as faults

pytestmark = pytest.mark.root


def editing_the_bundle(old, new):
    return f"""
        for word; do [ "$flag" = --bundle ] && sed -i 's/{old}/{new}/' "$word/config.json"; flag=$word; done; true
    """


def dropping(key):
    return editing_the_bundle(f'"{key}": *{{', '"ignored": {')


@pytest.mark.parametrize(
    ("hook", "named"),
    [
        (dropping("memory"), "the memory limit (4GiB)."),
        (dropping("pids"), "the pids limit (512)."),
        (dropping("cpu"), "the cpus limit (1)."),
        (editing_the_bundle('"noNewPrivileges"', '"ignored"'), "no-new-privileges."),
        (editing_the_bundle('"readonly": *true', '"readonly": false'), "the read-only root."),
        (editing_the_bundle('"capabilities"', '"capabilities": {"bounding": ["CAP_CHOWN"]}, "x"'), "the dropped cap"),
    ],
    ids=["memory", "pids", "cpus", "no-new-privileges", "read-only", "capabilities"],
)
def test_a_setting_that_the_kernel_does_not_enforce_fails_the_create_and_leaves_nothing(lab, hook, named):
    with lab.engine.before_runc(hook) as runtime:
        result = lab.fails("create", f"does not enforce {named}", name="box", image=lab.image, cpus=1, **runtime)
    assert (result["verified"], lab.left(), "Delegate=yes" in result["msg"]) == (True, [], "limit" in named)


def test_no_step_runs_without_its_limits(lab, proxy):
    with lab.engine.before_runc(dropping("memory")) as runtime:
        result = lab.fails("run", "does not enforce", **lab.job("true", **runtime))
    assert (result["steps"], proxy.seen("POST .*/exec"), lab.left()) == ([], [], [])


@pytest.mark.docker_only("Podman's inspect reads the edited bundle")
def test_a_sandbox_that_comes_back_without_its_limits_is_stopped_again_and_keeps_its_files(lab):
    with lab.engine.before_runc("") as runtime:
        (container,) = lab.create(**runtime)["sandbox"]["containers"]
    lab.sh("echo kept >f")
    lab.client.stop(container["id"], timeout=0)
    with lab.engine.before_runc(dropping("pids")):
        lab.fails("create", "the pids limit", name="box", image=lab.image, **runtime)
    assert lab.state(container["id"]) == "exited"
    lab.create(**runtime)
    assert lab.sh("cat f") == "kept"


@pytest.mark.docker_only("Podman's inspect reads the edited bundle")
def test_a_running_sandbox_without_its_limits_is_not_called_verified(lab):
    with lab.engine.before_runc("") as runtime:
        (container,) = lab.create(**runtime)["sandbox"]["containers"]
    lab.client.stop(container["id"], timeout=0)
    lab.client.wait(container["id"])
    with lab.engine.before_runc(dropping("memory")):
        lab.client.start(container["id"])
    lab.fails("create", "the memory limit", name="box", image=lab.image, **runtime)


def test_a_cut_that_only_the_engines_record_shows_is_a_failure(lab, proxy):
    (container,) = lab.create(network="bridge")["sandbox"]["containers"]

    def hide_the_network():
        record = lab.client.inspect_container(container["id"])
        record["NetworkSettings"]["Networks"] = {}
        proxy.on(r"GET /containers/\w+/json", faults.answer(200, record))

    proxy.on("POST /networks/.*/disconnect", faults.before(hide_the_network, faults.lie))
    lab.fails("create", "still connected", name="box", image=lab.image)
    lab.fails("create", "does not enforce network: none", name="box", image=lab.image)


@pytest.mark.docker_only("Podman ignores the option runtime")
def test_a_runtime_that_is_only_called_runsc_is_not_taken_for_gvisor(lab):
    lab.fails("create", "the runtime runsc-in-name-only", name="box", image=lab.image, runtime="runsc-in-name-only")
    assert lab.left() == []


def test_a_container_that_an_earlier_create_left_unstarted_does_not_run_on_without_its_limits(lab, proxy):
    proxy.on(r"POST /containers/\w+/start", faults.refuse(500), times=1)
    proxy.on("DELETE", faults.refuse(500), times=2)
    with lab.engine.before_runc("") as runtime:
        lab.fails("create", name="box", image=lab.image, **runtime)
    with lab.engine.before_runc(dropping("pids")):
        lab.fails("create", "the pids limit", name="box", image=lab.image, **runtime)
    assert lab.client.inspect_container(f"{lab.prefix}_box")["State"]["Status"] == "exited"


@pytest.mark.root
@pytest.mark.host_root
@pytest.mark.parametrize("check_mode", [False, True])
def test_docker_is_refused_on_an_engine_without_a_user_namespace(lab, check_mode):
    lab.fails("run", "userns-remap", **lab.job("true", docker=True), check_mode=check_mode)
    assert lab.left() == []
