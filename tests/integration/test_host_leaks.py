"""No DNS query leaves through the engine after a cut, and the host's secrets do not come in through it."""

import json

import pytest

from tests.support.engines import RESOLVER
from tests.support.machine import sh
from tests.support.outside import LOOPBACK_RESOLVER

pytestmark = pytest.mark.root

WEB = {"name": "web", "command": ["httpd", "-f", "-h", "/etc"], "ready": ["wget", "-qO/dev/null", "localhost/group"]}


def look_up(name):
    return f"timeout 3 nslookup -type=a {name}; true"


@pytest.fixture(params=[RESOLVER, LOOPBACK_RESOLVER])
def resolver(request, engine, outside):
    # Podman with CNI cannot use a name server on the loopback, so it asks those that systemd-resolved lists here.
    upstream = engine.directory / "resolv.conf", "/run/systemd/resolve/resolv.conf"
    sh(*engine.inside("install", "-D", *upstream))
    engine.use_resolver(request.param)
    yield request.param
    engine.use_resolver(RESOLVER)


def test_no_dns_query_leaves_after_a_step_has_cut_the_network(lab, outside, resolver):
    before = f"{look_up('files.test')}; sleep 900 >/dev/null 2>&1 &"
    after = {"shell": f"{look_up('after.test')}; wget -qO/dev/null web/group", "network": "none"}
    job = lab.job(before, after, "ps | grep -c 'sleep 90[0]$'; true", services=[{**WEB, "image": lab.image}])
    result = lab.ok("run", network="bridge", **job)
    assert outside.take() == {"dns files.test"}
    is_old_docker = not lab.engine.podman and int(lab.client.version()["Version"].partition(".")[0]) < 26
    needs_restart = is_old_docker and resolver == LOOPBACK_RESOLVER
    assert (result["steps"][2]["stdout"], lab.left()) == ("0" if needs_restart else "1", [])


@pytest.mark.parametrize("resolver", [LOOPBACK_RESOLVER], indirect=True)
def test_no_dns_query_leaves_after_a_create_has_cut_the_network(lab, outside, resolver):
    lab.create(network="bridge")
    lab.sh(look_up("files.test"))
    made = lab.left()
    lab.create(network="none")
    lab.sh(look_up("after.test"))
    assert (outside.take(), lab.left()) == ({"dns files.test"}, made)


@pytest.fixture
def subscription(lab, tmp_path):
    """Podman mounts it as on the RHEL family. Docker has no such setting."""
    (tmp_path / "entitlement.pem").write_text("key")
    tmp_path.chmod(0o755)  # Podman copies the mode, and the sandbox's user has to be able to look.
    mounts = lab.engine.directory / "mounts.conf"
    mounts.write_text(f"{tmp_path}:/run/secrets\n")
    plain = lab.container("plain", {}, command=["test", "-s", "/run/secrets/entitlement.pem"])
    assert (lab.client.wait(plain)["StatusCode"] == 0) == lab.engine.podman
    yield
    mounts.write_text("")


def test_the_hosts_subscription_reaches_neither_the_build_nor_a_service(lab, subscription):
    unseen = "test ! -e /run/secrets/entitlement.pem"
    service = {**WEB, "image": lab.image, "command": ["sh", "-c", f"{unseen} && exec httpd -f -h /etc"]}
    lab.create(services=[service])
    lab.sh(f"{unseen} && mkdir -p /run/secrets && touch /run/secrets/own")
    assert not lab.create(services=[service])["changed"]


def test_the_hosts_subscription_reaches_no_temporary_container(lab, subscription, tmp_path):
    """The mounts are read from what Podman hands to the runtime, for the sandbox and for the saver of its cache."""
    (bundles := tmp_path / "bundles").mkdir()
    keep = f'for word; do [ ! -f "$word/config.json" ] || cp "$word/config.json" {bundles}/$$; done'
    with lab.engine.before_runc(keep):
        lab.ok("run", **lab.job("mkdir c", cache=[{"key": "k", "paths": ["c"], "save": True}]))
    mounts = [mount for each in bundles.iterdir() for mount in json.loads(each.read_text())["mounts"]]
    kinds = [mount["type"] for mount in mounts if mount["destination"] == "/run/secrets"]
    assert kinds == (["tmpfs", "tmpfs"] if lab.engine.podman else [])
