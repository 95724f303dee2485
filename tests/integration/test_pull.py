"""Pulls from a real registry, on loopback inside the private engine's network namespace."""

import base64
import json
import os
import signal
import subprocess

import pytest

from tests.support.machine import children, sh, wait_for

pytestmark = pytest.mark.root

REGISTRY = "localhost:5000"
LOGIN = {"username": "builder", "password": "hunter2"}


@pytest.fixture(scope="module")
def registry(engine, tmp_path_factory):
    """Yields its pid."""
    place = tmp_path_factory.mktemp("registry")
    sh("htpasswd", "-Bbc", place / "accounts", *LOGIN.values())
    config = {
        "version": 0.1,
        "http": {"addr": "127.0.0.1:5000"},
        "storage": {"filesystem": {"rootdirectory": str(place)}},
        "auth": {"htpasswd": {"realm": "test", "path": str(place / "accounts")}},
    }
    (place / "config.yml").write_text(json.dumps(config))
    with (
        open(place / "log", "w") as log,
        subprocess.Popen(
            engine.inside("docker-registry", "serve", place / "config.yml"), stdout=log, stderr=log
        ) as server,
    ):
        wait_for(lambda: "listening on" in (place / "log").read_text(), "the registry")
        (pid,) = children(server.pid)
        yield pid
        os.kill(pid, signal.SIGKILL)
        server.send_signal(signal.SIGCONT)


@pytest.fixture
def publish(lab, registry, make_image, tmp_path, monkeypatch):
    """Pushes a new image under the lab's one name, and logs the host in."""
    name = f"{REGISTRY}/{lab.prefix}"
    token = base64.b64encode(":".join(LOGIN.values()).encode()).decode()
    (tmp_path / "config.json").write_text(json.dumps({"auths": {REGISTRY: {"auth": token}}}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))

    def push(version):
        source = make_image(f"ENV VERSION={version}")
        lab.client.tag(source, name, "latest")
        assert '"error' not in lab.client.push(name, "latest", auth_config=LOGIN)
        lab.client.remove_image(f"{name}:latest")
        lab.client.remove_image(source)
        return name

    return push


def test_a_missing_image_is_pulled_with_the_hosts_credentials(lab, publish):
    image = publish(1)
    lab.fails("create", "pull is never", name="box", image=image, pull="never")
    assert lab.create(image=image, check_mode=True)["changed"]
    assert not lab.client.images(image)
    lab.create(image=image)
    assert lab.sh("echo $VERSION") == "1"
    assert not lab.create(image=image, pull="always")["changed"]


def test_pull_always_notices_a_new_image(lab, publish):
    lab.client.tag(lab.image, image := publish(2), "latest")
    lab.create(image=image)
    lab.fails("create", "image is", name="box", image=image, pull="always")
    lab.create(image=image, pull="always", recreate=True)
    assert lab.sh("echo $VERSION") == "2"


def test_a_pull_without_credentials_fails_and_makes_nothing(lab, publish, tmp_path):
    image = publish(3)
    (tmp_path / "config.json").write_text("{}")
    assert lab.fails("create", "auth", name="box", image=image)["failures"][0]["op"] == "pull-image"
    assert lab.left() == []


def test_a_pull_from_a_frozen_registry_ends_at_the_deadline(lab, publish, registry):
    image = publish(4)
    os.kill(registry, signal.SIGSTOP)
    try:
        (failure,) = lab.fails("create", name="box", image=image, timeout=3)["failures"]
    finally:
        os.kill(registry, signal.SIGCONT)
    assert (failure["op"], failure["timed_out"]) == ("pull-image", True)


def test_an_error_inside_a_pulls_200_stream_is_a_failure(lab, proxy):
    def fails_half_way(exchange):
        events = [
            b'{"status": "Downloading"}\n',
            b'{"errorDetail": {"message": "no space"}, "error": "no space"}\n',
            b"",
        ]
        body = b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in events)
        exchange.client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + body)

    proxy.on("POST /images/create", fails_half_way)
    lab.fails("create", "[200] no space", name="box", image=lab.image, pull="always")
    assert lab.left() == []
