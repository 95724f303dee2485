"""Real tools against the engine inside a sandbox."""

import json
import shutil
import tarfile

import pytest

from tests.support import debian_mirror, docker_tools, images, manual, workload_images
from tests.support.machine import sh
from tests.support.outside import TOKEN
from tests.support.registry import OUTSIDE_ADDRESS
from tests.support.trees import plant

from .jobs import docker_job, outputs

pytestmark = pytest.mark.root

IMPORT_POSTGRES = """docker import -c 'ENTRYPOINT ["docker-entrypoint.sh"]' -c 'CMD ["postgres"]' -c 'EXPOSE 5432' \
  -c 'ENV PATH=/usr/local/bin:/usr/bin:/usr/lib/postgresql/15/bin' -c 'ENV PGDATA=/var/lib/postgresql/18/docker' \
  -c 'VOLUME /var/lib/postgresql' postgres.tar postgres:test"""
COMPOSE = """
services:
  db:
    image: postgres:test
    environment: {POSTGRES_PASSWORD: secret}
    ports: ["15432:5432"]
    healthcheck: {test: pg_isready -h 127.0.0.1, interval: 1s, timeout: 60s, retries: 600}
  tests:
    image: postgres:test
    depends_on: {db: {condition: service_healthy}}
    environment: {PGPASSWORD: secret}
    volumes: [".:/project"]
    entrypoint: [psql, -h, db, -U, postgres, -At, -f, /project/query.sql, -o, /project/answer]
"""
WITH_TESTCONTAINERS = """
from testcontainers.postgres import PostgresContainer
import socket, struct

def test_the_database_answers_on_its_mapped_port():
    with PostgresContainer("postgres:test", driver=None) as database:
        address = database.get_container_host_ip(), int(database.get_exposed_port(5432))
        with socket.create_connection(address) as connection:
            connection.sendall(struct.pack(">II", 8, 80877103))  # Whether it speaks TLS.
            assert connection.recv(1) == b"N"
        assert database.exec(["psql", "-U", "test", "-Atc", "select 6 * 7"]).output == b"42\\n"
"""
WORKFLOW = """
on: push
jobs:
  test:
    runs-on: ubuntu-latest
    defaults: {run: {shell: sh}}
    strategy: {fail-fast: false, max-parallel: 1, matrix: {word: [one, two]}}
    services:
      web: {image: "REGISTRY/web", ports: ["8000:8000"]}
    steps:
      - uses: actions/checkout@v4
      - run: wget -qO- http://127.0.0.1:8000/passwd | grep -q root
      - run: echo "${{ matrix.word }} has read $(cat README)"
      - run: test ${{ matrix.word }} != "$(cat BREAK)"
""".replace("REGISTRY", OUTSIDE_ADDRESS)


@pytest.fixture
def with_postgres(tmp_path):
    shutil.copy(workload_images.archives() / "postgres.tar", plant(tmp_path / "src", {"query.sql": "select 6 * 7"}))
    return tmp_path / "src"


def test_a_buildkit_build_installs_a_package_through_the_allow_list(lab, docker_client, package_host, tmp_path):
    install = (
        f"sed -i s/{debian_mirror.HOST}/{package_host}/ /etc/apt/sources.list; apt-get update; apt-get install -y jq"
    )
    src = plant(tmp_path / "src", {"app/Dockerfile": f"FROM debian\nRUN {install}\n"})
    shutil.copy(debian_mirror.files() / "image.tar", src)
    build = f"docker import -c 'ENV PATH={debian_mirror.PATH}' image.tar debian; docker build --tag app app 2>&1"
    job = docker_job(lab, docker_client, build, "echo [42] | docker run -i app jq .[0]", src=f"{src}/")
    result = lab.ok("run", **job, allow=[package_host])
    built, answer = outputs(result)
    assert "[internal] load build definition" in built
    assert answer == "42"
    assert [(each["host"], each["allowed"]) for each in result["egress"]] == [(package_host, True)]
    assert lab.left() == []


def test_compose_runs_a_project_with_postgresql(lab, docker_client, with_postgres):
    plant(with_postgres, {"compose.yaml": COMPOSE})
    steps = IMPORT_POSTGRES, "docker compose run --rm tests; cat answer", "nc -w 60 docker 15432 </dev/null"
    result = lab.ok("run", **docker_job(lab, docker_client, *steps, src=f"{with_postgres}/"))
    assert outputs(result)[1] == "42"
    assert lab.left() == []


def test_a_python_test_uses_testcontainers(lab, docker_client, debian, with_postgres):
    plant(with_postgres, {"test_database.py": WITH_TESTCONTAINERS})
    shutil.copytree(docker_tools.files() / "python", with_postgres / "packages")
    # Its reaper's image is not to be had without Docker Hub.
    env = {"PYTHONPATH": "packages", "TESTCONTAINERS_RYUK_DISABLED": "true", "TC_MAX_TRIES": "600"}
    tests = {"command": "python3 -m pytest -q test_database.py", "image": debian, "env": env}
    result = lab.ok("run", **docker_job(lab, docker_client, IMPORT_POSTGRES, tests, src=f"{with_postgres}/"))
    assert "1 passed" in outputs(result)[1]


def test_a_published_port_answers_as_docker_even_through_the_proxy(lab, docker_client, outside):
    serve = """
        echo served >page
        docker run --detach --publish 80:8000 --volume "$PWD:/site" base httpd -f -p 8000 -h /site >/dev/null
        until wget -qO- http://docker/page; do sleep 0.1; done  # BusyBox does not heed no_proxy.
    """
    result = lab.ok("run", **docker_job(lab, docker_client, serve, allow=["files.test"], timeout=120))
    assert (outputs(result), result["egress"]) == (["served"], [])


@pytest.mark.parametrize("network", [{}, {"allow": ["files.test"]}, {"network": "bridge"}], ids=str)
def test_an_inner_container_reaches_a_service_by_its_name(lab, docker_client, outside, network):
    web = {"name": "web", "image": lab.image, "command": "httpd -f -p 8000 -h /etc", "ready": "nc 127.0.0.1 8000"}
    job = docker_job(lab, docker_client, "docker run base wget -qO- http://web:8000/group", services=[web], **network)
    assert "builders" in outputs(lab.ok("run", **job))[0]


def test_the_engines_own_pull_appears_in_egress(lab, docker_client, real_registry):
    run = f"docker run --quiet {OUTSIDE_ADDRESS}/group/app/base sh -c 'echo $FROM'"
    result = lab.ok("run", **docker_job(lab, docker_client, run, "! docker pull unlisted.test/app", **real_registry))
    assert outputs(result)[0] == "the-real-registry"
    assert {(each["host"], each["allowed"]) for each in result["egress"]} == {
        ("registry.test", True),
        ("unlisted.test", False),
    }


def test_the_proxy_adds_a_credential_to_the_engines_pull(lab, docker_client, outside):
    options = {
        "allow": ["files.test"],
        "credentials": [{"host": "files.test", "token": TOKEN}],
        "proxy_ca_path": str(outside.site / "ca.pem"),
    }
    lab.ok("run", **docker_job(lab, docker_client, "! docker pull files.test/app", **options))
    asked = [each for each in outside.take_requests() if each["path"].startswith("/v2/") and each["port"] == 443]
    assert {each["headers"].get("authorization") for each in asked} == {f"Bearer {TOKEN}"}


def test_the_manuals_recipe_builds_a_dockerfile(lab, docker_client, outside, recipe, tmp_path):
    lab.client.tag(docker_client, "docker", "28")
    project = plant(
        tmp_path / "project", {"Dockerfile": 'FROM scratch\nCOPY busybox /\nRUN ["/busybox", "touch", "made"]'}
    )
    shutil.copy(images.static_busybox(), project / "busybox")
    recipe(manual.DOCKERFILE)
    with tarfile.open(tmp_path / "results/app.tar") as saved:
        assert json.load(saved.extractfile("manifest.json"))[0]["RepoTags"] == ["app:latest"]


@pytest.fixture
def run_workflow(lab, docker_client, real_registry, public_registry, make_image, recipe, tmp_path):
    """The runner's image and the service's are BusyBox, in the tests' own registry."""
    maker = lab.container("maker", {}, image=docker_client, command=["true"], start=False)
    lab.client.put_archive(
        maker, "/usr/bin", images.tar_of(("act", (docker_tools.files() / "act").read_bytes(), {"mode": 0o755}))
    )
    lab.client.commit(maker, "act")
    lab.client.remove_container(maker)
    public_registry.publish(make_image("ENV IS=runner"), "runner")
    public_registry.publish(make_image('CMD ["httpd", "-f", "-p", "8000", "-h", "/etc"]'), "web")
    text = manual.ACT.replace("docker: true", f"docker: true\n        proxy_ca_path: {real_registry['proxy_ca_path']}")
    variables = {"runner": f"{OUTSIDE_ADDRESS}/runner", "registries": [OUTSIDE_ADDRESS]}

    def run(broken, rc):
        plant(tmp_path / "project", {".github/workflows/test.yml": WORKFLOW, "README": "the checkout", "BREAK": broken})
        sh("git", "init", tmp_path / "project")
        sh(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "commit",
            "--allow-empty",
            "-m",
            "One",
            cwd=tmp_path / "project",
        )
        return recipe(text, "-e", json.dumps(variables), rc=rc)[0]["steps"][0]["stdout"]

    return run


def test_the_manuals_recipe_runs_a_github_workflow_with_a_matrix_and_a_service(run_workflow):
    output = run_workflow("none", rc=0)
    assert "| one has read the checkout" in output
    assert "| two has read the checkout" in output
    assert output.count("Job succeeded") == 2


def test_a_failed_job_of_a_github_workflow_fails_the_task(run_workflow):
    output = run_workflow("two", rc=2)
    assert (output.count("Job succeeded"), output.count("Job failed")) == (1, 1)


def test_the_settings_of_a_usual_compose_file_work(lab, docker_client):
    """Its port is published only on loopback, and it asks for limits above the host's."""
    limits = "--ulimit memlock=-1:-1 --ulimit nofile=2000000000:2000000000 --ulimit core=-1:-1"
    serve = f"""
        docker run --detach {limits} --publish 127.0.0.1:8081:80 base httpd -f -h /etc >/dev/null
        until wget -qO- http://docker:8081/passwd | grep root; do sleep 0.1; done
        docker run --ulimit nofile=77:99 base sh -c 'ulimit -n; ulimit -Hn'
    """
    (output,) = outputs(lab.ok("run", **docker_job(lab, docker_client, serve, timeout=120)))
    assert output.split() == ["root:x:0:0::/root:/bin/sh", "77", "99"]


def test_a_client_without_an_engine_is_told_of_the_option(lab, docker_client):
    lab.fails("run", "That takes docker: true", **lab.job("docker ps", image=docker_client))
