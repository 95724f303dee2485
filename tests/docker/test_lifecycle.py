"""The engine inside a sandbox that is made once and used by several tasks."""

import pytest

from .jobs import IMPORT_BASE, docker_job, outputs

pytestmark = pytest.mark.root


@pytest.mark.parametrize("network", [{}, {"allow": ["files.test"]}, {"network": "bridge"}], ids=str)
def test_a_second_create_changes_nothing(lab, docker_client, outside, network):
    lab.create(image=docker_client, docker=True, **network)
    assert not lab.create(image=docker_client, docker="yes", **network)["changed"]


@pytest.mark.parametrize(("first", "words"), [(True, "present, not absent"), (False, "absent, not present")])
def test_docker_is_added_or_taken_away_only_with_recreate(lab, docker_client, first, words):
    lab.create(image=docker_client, docker=first)
    lab.fails("create", f"inner engine is {words}", name="box", image=docker_client, docker=not first)
    lab.create(image=docker_client, docker=not first, recreate=True)
    assert any(name.endswith("_docker") for name in lab.left()) is not first


def test_its_images_outlast_a_restart_after_a_timeout(lab, docker_client, outside):
    lab.create(image=docker_client, docker=True, allow=["files.test"])
    lab.sh(IMPORT_BASE)
    late = lab.fails(
        "exec", "timed out", name="box", command="docker run base sleep 999", timeout=2, on_timeout="restart"
    )
    assert late["restarted"]
    assert lab.sh("docker run base wget -qO- http://files.test/hello") == "hello"


def test_a_create_starts_a_dead_engine_again(lab, docker_client, outside):
    options = {"image": docker_client, "docker": True, "allow": ["files.test"]}
    containers = lab.create(**options)["sandbox"]["containers"]
    lab.sh(IMPORT_BASE)
    lab.client.kill(next(each["id"] for each in containers if each["name"].endswith("_docker")))
    assert lab.create(**options)["changed"]
    assert lab.sh("docker run base wget -qO- http://files.test/hello") == "hello"


def test_an_image_that_is_not_trusted_can_have_an_engine(lab, docker_client, outside):
    job = docker_job(lab, docker_client, "docker run base echo hi", trust_image=False, read_only=False, pull="never")
    assert outputs(lab.ok("run", **job)) == ["hi"]


def test_a_docker_image_without_the_programs_is_named(lab, docker_client):
    job = docker_job(lab, docker_client, docker_image=lab.image)
    lab.fails("run", "inner engine exited", "docker_image lacks the program dockerd", **job)
    assert lab.left() == []


@pytest.mark.docker_only("The hook is a runtime of its own.")
@pytest.mark.parametrize(
    "change",
    ['s/"seccomp":/"ignored":/', 's/"CAP_NET_ADMIN"/&,"CAP_SYS_ADMIN"/g', 's/"pids":{"limit":/&9/'],
    ids=["seccomp", "capability", "limit"],
)
def test_a_sidecar_with_more_than_was_asked_for_is_refused(lab, docker_client, change):
    hook = f"""for word; do
      [ "$before" != --bundle ] || ! grep -q CAP_NET_ADMIN $word/config.json || sed -i '{change}' $word/config.json
      before=$word
    done"""
    with lab.engine.before_runc(hook) as options:
        result = lab.fails(
            "run", "did not make the sidecar for docker as asked", **docker_job(lab, docker_client), **options
        )
    assert (result["steps"], result["failure_kind"], lab.left()) == ([], "infrastructure", [])
