"""Which jobs get an engine, and what they see of the images that others have pushed."""

import pytest

from ansible_collections.buildhost.sandbox.plugins.plugin_utils._gitlab.pipeline import SecretName
from ansible_collections.buildhost.sandbox.plugins.plugin_utils._pipeline.board import Board
from ansible_collections.buildhost.sandbox.plugins.plugin_utils._pipeline.pushed_images import PushedImages
from ansible_collections.buildhost.sandbox.plugins.plugin_utils._pipeline.record import JobRecord
from ansible_collections.buildhost.sandbox.plugins.plugin_utils._pipeline.tags import HostProfile
from tests.unit.test_gitlab import named

CONSENT = {"has_docker": True, "has_own_registry": True, "registries": ["registry.git.example.org"]}
SURELY = [
    "script: x, services: [docker:dind]",
    "script: x, services: [{name: '$CI_DEPENDENCY_PROXY_GROUP_IMAGE_PREFIX/docker:27-dind-rootless'}]",
    "script: make image, image: docker:27",
    "script: cd app && docker build .",
    "script: cat key | docker login",
]
PERHAPS = ["script: 'if true; then docker ps; fi'", "script: x, after_script: /usr/bin/docker-compose down"]
NEVER = [
    "script: cat Dockerfile",
    "script: make build-docker all",
    "script: ls docker/ .docker x",
    "script: pip install docker pytest",
    "script: '# docker build is done elsewhere'",
]


def job(keys, **more):
    return named(f"job: {{{keys}}}", **more)["job"]


@pytest.mark.parametrize("keys", SURELY + PERHAPS + NEVER)
def test_with_consent_a_job_that_may_need_an_engine_gets_one(keys):
    found = job(keys, **CONSENT)
    assert (found.unsupported_reason, found.options["services"]) == (None, [])
    assert found.docker_names == ([] if keys in NEVER else ["docker"])


@pytest.mark.parametrize("keys", SURELY + PERHAPS + NEVER)
def test_without_consent_a_job_that_surely_needs_one_is_unsupported(keys):
    found = job(keys)
    assert ("docker: true" in (found.unsupported_reason or ""), list(found.docker_names)) == (keys in SURELY, [])


def test_the_engine_has_the_names_of_its_service_and_no_other_service_takes_them():
    found = job("script: x, services: [{name: redis, alias: engine}, {name: docker:dind, alias: engine}]", **CONSENT)
    assert found.docker_names == ["docker", "engine"]
    assert [(each["name"], each["aliases"]) for each in found.options["services"]] == [("redis", [])]


@pytest.mark.parametrize(
    ("address", "is_ours"),
    [
        *((each, True) for each in ("", "tcp://docker:2376", "tcp://localhost:2375/", "docker:2375", "unix:///run/x")),
        *((each, False) for each in ("tcp://prod.example.org:2376", "ssh://deploy@docker", "$KEY")),
    ],
)
def test_only_the_address_of_the_jobs_own_engine_is_replaced(address, is_ours):
    keys = f"script: docker ps, variables: {{DOCKER_HOST: '{address}', DOCKER_TLS_VERIFY: 1}}"
    env = job(keys, secrets=[SecretName("KEY")], **CONSENT).options["env"]
    assert (env["DOCKER_HOST"] == "tcp://docker:2375", "DOCKER_TLS_VERIFY" not in env) == (is_ours, is_ours)


def test_the_file_cannot_choose_which_registry_gets_a_stand_in():
    found = job("script: docker ps, variables: {CI_REGISTRY: 'evil.test; touch x'}", **CONSENT)
    assert found.own_registry == "registry.git.example.org"


def test_a_trusted_run_has_no_stand_in():
    assert job("script: docker ps", has_docker=True).own_registry is None


def test_a_job_goes_only_to_a_host_that_consents():
    hosts = {"plain": HostProfile(9), "consenting": HostProfile(1, has_docker=True)}
    assert Board([job("script: docker ps", **CONSENT)], hosts, {}).claim()[1] == "consenting"


@pytest.mark.parametrize(("script", "host"), [("ssh prod docker ps", "tagged"), ("docker build .", None)])
def test_docker_does_not_move_a_job_from_the_host_that_has_its_tags(script, host):
    hosts = {"tagged": HostProfile(1, frozenset({"deploy"})), "consenting": HostProfile(9, has_docker=True)}
    board = Board([job(f"script: {script}, tags: [deploy]", **CONSENT)], hosts, {})
    board.claim()
    assert (board.records["job"].host, "no host with its tags" in board.records["job"].msg) == (host, not host)


def started(name, **policy):
    text = """
        first: {stage: build, script: docker push}
        aside: {stage: build, script: docker push}
        second: {needs: [first], script: docker push}
        last: {needs: [second], script: x, image: $CI_REGISTRY_IMAGE, services: ["$CI_REGISTRY_IMAGE/db:1"]}
    """
    jobs = named(text, **{**CONSENT, **policy})
    pushes = {"first": ["team/app:latest", "team/app/db:1"], "aside": ["team/app:latest"], "second": ["team/app/db:1"]}
    board = Board(list(jobs.values()), {"host": HostProfile(1, has_docker=True)}, {})
    while (running := board.claim()[0].name) != name:
        board.end(
            running, JobRecord("passed", images=f"{running}.images", pushed=dict.fromkeys(pushes[running], running))
        )
    return PushedImages(jobs, board, is_trusted=False).completed(jobs[name])


def test_a_job_gets_the_latest_push_of_the_jobs_before_it_and_of_no_other():
    found = started("last")
    assert found.pushed_images == {
        "registry.git.example.org/team/app": "first",
        "registry.git.example.org/team/app/db:1": "second",
    }
    assert found.image_archives == ["first.images", "second.images"]


def test_a_pushed_image_is_not_trusted_even_if_a_pattern_trusts_its_name():
    assert started("last", images=["registry.git.example.org/*"]).options["trust_image"] is False


@pytest.mark.parametrize(
    ("before", "is_trusted", "moved"),
    [
        ("docker push", False, ["registry.git.example.org/team/app", "team/tool"]),
        ("kaniko", True, ["registry.git.example.org/team/app"]),
        ("make", False, []),
    ],
)
def test_an_image_that_an_earlier_job_may_have_replaced_is_pulled_again(before, is_trusted, moved):
    others = "[team/tool, localhost/local, local, postgres]"
    text = f"a: {{stage: build, script: {before}}}\nb: {{script: x, image: $CI_REGISTRY_IMAGE, services: {others}}}"
    jobs = named(text, has_docker=True, images=["*"])
    board = Board(list(jobs.values()), {"host": HostProfile(1, has_docker=True)}, {})
    board.end(board.claim()[0].name, JobRecord("passed"))
    assert PushedImages(jobs, board, is_trusted=is_trusted).completed(jobs["b"]).moved_images == moved
