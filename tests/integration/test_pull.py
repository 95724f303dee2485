"""Pulls from a real registry, on loopback inside the private engine's network namespace."""

import os
import signal

import pytest

from tests.support.clocks import longer
from tests.support.proxy import refuse
from tests.support.registry import ADDRESS, LOGIN

pytestmark = pytest.mark.root


@pytest.fixture
def publish(lab, registry, make_image):
    """Pushes a new image under the lab's one name."""
    return lambda version: registry.publish(make_image(f"ENV VERSION={version}"), lab.prefix)


@pytest.mark.versions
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


def test_a_pull_without_credentials_fails_and_makes_nothing(lab, publish, tmp_path, monkeypatch):
    image = publish(3)
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert lab.fails("create", "auth", name="box", image=image)["failures"][0]["op"] == "pull-image"
    assert lab.left() == []


@pytest.mark.versions
def test_registry_auth_alone_serves_a_pull_and_only_from_its_own_registry(lab, publish, tmp_path, monkeypatch):
    image = publish(5)
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    lab.fails("create", "auth", name="box", image=image, registry_auth=[{"registry": "localhost:5001", **LOGIN}])
    result = lab.create(image=image, registry_auth=[{"registry": f"https://{ADDRESS}/", **LOGIN}])
    assert lab.sh("echo $VERSION") == "5"
    assert LOGIN["password"] not in str([result, lab.client.inspect_container(lab.full("box").replace("-", "_"))])


def test_a_pull_from_a_frozen_registry_ends_at_the_deadline(lab, publish, registry):
    image = publish(4)
    os.kill(registry.pid, signal.SIGSTOP)
    try:
        for seconds in longer(3):
            (failure,) = lab.fails("create", name="box", image=image, timeout=seconds)["failures"]
            if failure["op"] == "pull-image" or not failure["timed_out"]:
                break
    finally:
        os.kill(registry.pid, signal.SIGCONT)
    assert (failure["op"], failure["timed_out"]) == ("pull-image", True)


def test_a_pull_is_tried_three_times_if_the_trouble_may_pass(lab, publish, proxy):
    image = publish(6)
    limit = proxy.on("POST /images/create", refuse(500, "toomanyrequests: Slow down"), times=4)
    lab.fails("create", "toomanyrequests: Slow down", name="box", image=image)
    assert limit.hits == 3
    lab.create(image=image)
    assert (limit.hits, lab.sh("echo $VERSION")) == (4, "6")


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (b'{"errorDetail": {"message": "no space"}, "error": "no space"}\n', "[200] no space"),
        (b'{"errorDetail": {"code": 1}}\n', "pull-image"),
    ],
    ids=["with_words", "without_words"],
)
def test_an_error_inside_a_pulls_200_stream_is_a_failure(lab, proxy, error, words):
    def fails_half_way(exchange):
        events = [
            b'{"status": "Downloading"}\n',
            error,
            b"",
        ]
        body = b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in events)
        exchange.client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + body)

    proxy.on("POST /images/create", fails_half_way)
    lab.fails("create", words, name="box", image=lab.image, pull="always")
    assert lab.left() == []
