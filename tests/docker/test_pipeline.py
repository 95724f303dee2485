"""Pipelines whose jobs use Docker, and the registry that an untrusted run has to itself."""

import textwrap

import pytest

from tests.support import docker_tools, engines
from tests.support.helper_images import import_helper
from tests.support.lab import Lab
from tests.support.machine import wait_for
from tests.support.outside import ENGINE_HOST
from tests.support.registry import OUTSIDE_ADDRESS

from .jobs import IMPORT_BASE

pytestmark = pytest.mark.root

LOGIN = 'echo "$CI_REGISTRY_PASSWORD" | docker login -u "$CI_REGISTRY_USER" --password-stdin "$CI_REGISTRY"'
BUILD = f"""
build:
  stage: build
  services: [docker:27-dind]
  variables: {{DOCKER_TLS_CERTDIR: /certs, DOCKER_HOST: "tcp://docker:2376", DOCKER_TLS_VERIFY: 1}}
  script:
    - '{IMPORT_BASE}'
    - '{LOGIN}'
    - printf 'FROM base\\nRUN echo built >/mark\\nENV FROM=this-run\\nLABEL buildhost.sandbox=1\\n' >Dockerfile
    - docker build --tag $CI_REGISTRY_IMAGE:v1 .
    - docker push $CI_REGISTRY_IMAGE:v1
"""
IN_IMAGE = "in-image: {image: $CI_REGISTRY_IMAGE:v1, script: 'echo $FROM $(cat /mark); ls -d /.sandbox-tools-*'}\n"


@pytest.fixture
def start(pipelines, docker_client, outside):
    def start(text, *flags, options=(), variables=(), **more):
        given = {"image": docker_client, "docker": True, **dict(options)}
        variables = {"CI_PROJECT_PATH": "group/app", **dict(variables)}
        return pipelines.start(text, *flags, options=given, variables=variables, host_root=False, **more)

    return start


def image_names(client):
    return sorted(str(each["RepoTags"]) for each in client.images(all=True))


def test_a_later_job_on_another_host_pulls_a_pushed_image_and_runs_in_it(lab, pipelines, docker_client, outside):
    later = """
        pull: {tags: [second], script: ['cd . && docker run $CI_REGISTRY_IMAGE:v1 cat /mark']}
        service:
          tags: [second]
          services: [{name: $CI_REGISTRY_IMAGE:v1, alias: web, command: [httpd, -f, -p, "8000", -h, /]}]
          script: ['until wget -qO- web:8000/mark; do sleep 0.1; done']
    """
    text = BUILD + "  tags: [first]\n" + IN_IMAGE.replace("{", "{tags: [second], ") + textwrap.dedent(later)
    with engines.RemappedDocker() as other:
        second = Lab(other, docker_tools.import_client(other.client()))
        for kind in ("proxy", "docker"):
            import_helper(second.client, kind)
        before = image_names(lab.client), image_names(second.client)
        options = {**lab.options, "image": docker_client, "docker": True}
        hosts = pipelines.inventory(
            one={"tags": ["first"], "options": options},
            two={"tags": ["second"], "options": {**options, **other.options}},
        )
        pipelines.start(text, hosts=hosts, options=None, host_root=False).wait(0)
        assert (image_names(lab.client), image_names(second.client)) == before
        assert (second.client.containers(all=True), second.client.volumes()["Volumes"] or []) == ([], [])
    ran_on = {name: job["host"] for name, job in pipelines.jobs.items()}
    assert ran_on == {"build": "one", "in-image": "two", "pull": "two", "service": "two"}
    assert "Login Succeeded" in pipelines.log("build")
    assert "\nthis-run built\n/.sandbox-tools-" in pipelines.log("in-image")  # Only an image without trust has those.
    assert "\nbuilt\n" in pipelines.log("pull")
    assert "\nbuilt\n" in pipelines.log("service")
    assert (lab.left(), list((pipelines.dest / ".pipeline").glob("*.images"))) == ([], [])


def test_an_untrusted_run_reads_from_the_real_registry_and_publishes_nothing(
    start, pipelines, real_registry, public_registry
):
    text = """
        build:
          stage: build
          script:
            - printf 'FROM %s/base\\nRUN echo more >/more\\n' $CI_REGISTRY_IMAGE >Dockerfile
            - docker build --tag $CI_REGISTRY_IMAGE/base --tag $CI_REGISTRY_IMAGE/new .
            - docker push $CI_REGISTRY_IMAGE/base && docker push $CI_REGISTRY_IMAGE/new
        test:
          script:
            - docker run $CI_REGISTRY_IMAGE/base sh -c 'echo $FROM $(cat /more)'
            - docker pull $CI_REGISTRY_IMAGE/missing || echo it is missing
    """
    stored = sorted(public_registry.directory.glob("docker/**/*"))
    start(text, options=real_registry, registry=OUTSIDE_ADDRESS).wait(0)
    assert "\nthe-real-registry more\n" in pipelines.log("test")
    assert "\nit is missing\n" in pipelines.log("test")
    assert sorted(public_registry.directory.glob("docker/**/*")) == stored


def test_a_trusted_run_pushes_to_the_real_registry_and_runs_what_it_has_pushed(
    start, pipelines, lab, real_registry, public_registry
):
    name = f"{OUTSIDE_ADDRESS}/group/trusted"
    lab.client.tag(lab.image, name, "v1")  # As an earlier run has left it.
    given = {
        "secrets": [{"name": "CI_REGISTRY_PASSWORD", "value": "a real password"}],
        "variables": {"CI_PROJECT_PATH": "group/trusted"},
        "images": [name],
    }
    text = BUILD + "test: {image: $CI_REGISTRY_IMAGE:v1, script: 'echo from $FROM'}"
    start(text, options=real_registry, registry=OUTSIDE_ADDRESS, trusted=True, **given).wait(0)
    assert "group/trusted" in public_registry.repositories()
    assert "\nfrom this-run\n" in pipelines.log("test")


def test_a_name_that_was_not_pushed_needs_the_real_registry_in_the_allow_list(start, pipelines):
    text = "pull: {script: docker pull $CI_REGISTRY_IMAGE/base}"
    start(text, options={"allow": ["files.test"]}, registry=OUTSIDE_ADDRESS).wait(2)
    assert f"this run has not pushed it, and {OUTSIDE_ADDRESS} could not be reached" in pipelines.log("pull")
    assert [(each["host"], each["allowed"]) for each in pipelines.jobs["pull"]["egress"]] == [("registry.test", False)]


def test_an_image_that_no_pattern_allows_is_run_only_if_a_needed_job_has_pushed_it(start, pipelines):
    early = "early: {needs: [], image: $CI_REGISTRY_IMAGE:v1, script: 'true'}"
    start(BUILD + IN_IMAGE + early, images=["python"]).wait(2)
    assert pipelines.statuses == {"build": "passed", "in-image": "passed", "early": "unsupported"}
    assert pipelines.jobs["early"]["msg"].startswith("No job that it needs has pushed")


def test_the_file_alone_cannot_turn_docker_on(start, pipelines, lab):
    start(BUILD + "variables: {docker: 'true'}", options={"docker": False}).wait(2)
    assert "docker: true in sandbox_pipeline_options" in pipelines.jobs["build"]["msg"]
    assert pipelines.statuses == {"build": "unsupported"}


def test_only_a_job_that_needs_docker_gets_it_under_the_names_of_its_service(start, pipelines):
    text = """
        plain: {script: ['! nc 127.0.0.1 2375']}
        aliased:
          services: [{name: "docker:dind", alias: engine}]
          variables: {DOCKER_HOST: "tcp://engine:2376"}
          script: ['wget -qO- http://engine:2375/_ping', 'sh -c "$(echo doc)ker ps"']
    """
    start(text).wait(0)
    assert "\nOK" in pipelines.log("aliased")


def test_a_retry_pushes_the_images_again_and_tests_them_again(start, pipelines, tmp_path):
    text = BUILD + IN_IMAGE + "deploy: {stage: deploy, script: 'test $CI_PIPELINE_ID = 0', allow_failure: false}"
    start(text).wait(2)
    first = pipelines.jobs
    assert list((pipelines.dest / ".pipeline").glob("*.images")) == []
    start(text, skip=["deploy"], retry=True).wait(0)
    assert all(pipelines.jobs[name]["started"] > first[name]["started"] for name in ("build", "in-image"))


def test_a_registry_that_is_named_by_its_address_gets_a_stand_in_too(start, pipelines, real_registry, public_registry):
    address = OUTSIDE_ADDRESS.replace("registry.test", ENGINE_HOST)
    start(BUILD + IN_IMAGE, options={**real_registry, "allow": [address]}, registry=address).wait(0)
    assert (pipelines.jobs["build"]["egress"], "group/app" in public_registry.repositories()) == ([], False)


def test_an_interrupted_run_removes_the_pushed_image_from_the_host(start, lab, stubborn):
    before = image_names(lab.client)
    run = start(BUILD + f'test: {{image: $CI_REGISTRY_IMAGE:v1, script: "{stubborn.shell}"}}')
    stubborn.wait_until_running()
    assert "buildhost-sandbox-pushed" in str(image_names(lab.client))
    assert lab.ok("prune", label_prefix="buildhost.sandbox")["removed"] == []  # The image's own label does not count.
    run.process.kill()
    wait_for(lambda: image_names(lab.client) == before and not lab.left(), "the image to go")


def test_a_job_cannot_pass_on_a_blob_that_it_has_changed(start, pipelines):
    forge = """
    - docker run -v /var/lib/docker-registry:/r base find /r -name data -size +100k -exec sh -c 'echo x >>{}' ';'
"""
    start(BUILD + forge.lstrip("\n") + IN_IMAGE).wait(2)
    assert pipelines.statuses == {"build": "failed", "in-image": "skipped"}
    assert "does not match its digest" in pipelines.jobs["build"]["msg"]
