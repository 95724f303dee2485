import os
import re
import secrets
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import containerfile, engines, images, machine
from tests.support.controller import Controller
from tests.support.fake import IMAGE, Fake
from tests.support.helper_images import import_helper
from tests.support.lab import Lab, Stubborn
from tests.support.outside import Outside
from tests.support.pipelines import Pipelines
from tests.support.proxy import Proxy
from tests.support.registry import Registry

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--engine", choices=engines.KINDS, default="docker")
    parser.addoption("--ansible-bin", default=os.path.dirname(sys.executable), help="where ansible-playbook is")
    parser.addoption("--module-python", default=sys.executable, help="what Ansible runs the modules with")
    parser.addoption("--host", action="append", default=[], help="the kinds of host in tests/hosts to run, or all")
    parser.addoption("--containerfile", action="store_true", help="build the proxy's image from its Containerfile")
    parser.addoption("--inner", help="the Debian suite of the engine inside a sandbox, if not this machine's")
    parser.addoption("--share", type=int, default=1, help="run every Nth test only; each engine starts at another")
    parser.addoption("--cases", type=int, default=1, help="run every Nth case of each test on a real engine only")
    parser.addoption("--sample", type=int, default=1, help="the campaign puts each fault at every Nth call only")


def pytest_configure(config):
    machine.end_on_signals()
    for variable in [name for name in os.environ if name.startswith("DOCKER_") and name != "DOCKER_HOST"]:
        del os.environ[variable]


def pytest_report_header():
    return None if machine.IS_ROOT else "Not root: the tests that need a private engine or other set-up are left out."


def is_named_as_engineless(item):
    """A test of the fake or of bad input calls no real engine, even if one of its fixtures starts one."""
    return re.search(r"fake|bad_input", item.name) is not None


def every_nth_case(items, step):
    """Every test keeps its first case. One that needs no real engine costs little, and keeps them all."""
    seen = Counter()
    for item in items:
        test = item.parent, item.originalname
        is_cheap = "engine" not in item.fixturenames or is_named_as_engineless(item)
        if is_cheap or item.get_closest_marker("every_case") or seen[test] % step == 0:
            yield item
        seen[test] += 1


def pytest_collection_modifyitems(config, items):
    """Leaves out what cannot apply. A missing engine is not such a case: it fails every test that needs one."""
    kind = config.getoption("--engine")

    def applies(item):
        needs_root = item.get_closest_marker("root") or "debian" in item.fixturenames  # Only root can bootstrap it.
        return not (
            (needs_root and not machine.IS_ROOT)
            or (item.get_closest_marker("docker_only") and engines.KINDS[kind].podman)
            or (item.get_closest_marker("host_root") and issubclass(engines.KINDS[kind], engines.RemappedDocker))
            or (kind != "docker" and is_named_as_engineless(item))
            or ("proxy" in item.fixturenames and kind == "tls")
        )

    def is_in_share(number, item):
        if item.path.name == "test_packages.py":  # Their set-up is too costly for a share.
            return config.getoption("--share") == 1
        is_about_this_engine = item.path.name in ("test_engine_differences.py", "test_tls.py")
        is_proof_of_the_campaign = "campaign_goes_red" in item.name
        return (
            is_about_this_engine
            or is_proof_of_the_campaign
            or (number + list(engines.KINDS).index(kind)) % config.getoption("--share") == 0
        )

    chosen = [item for number, item in enumerate(items) if applies(item) and is_in_share(number, item)]
    chosen = list(every_nth_case(chosen, config.getoption("--cases")))
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = chosen


@pytest.fixture(scope="session")
def engine(request):
    with engines.real_engine(request.config.getoption("--engine")) as started:
        yield started


@pytest.fixture(scope="session")
def make_image(engine):
    made = []

    def make(*changes, without=()):
        with engine.client() as client:
            made.append(
                images.import_busybox(client, f"sandbox-test-{secrets.token_hex(4)}", *changes, without=without)
            )
        return made[-1]

    yield make
    if not machine.IS_ROOT:
        with engine.client() as client:
            for name in made:
                images.remove_with_derived(client, name)


@pytest.fixture(scope="session")
def image(engine, make_image):
    """Its derived image is made too, so that a test's calls to the engine do not depend on the tests before it."""
    lab = Lab(engine, make_image())
    lab.create()
    lab.clear()
    return lab.image


@pytest.fixture(scope="session")
def debian(engine):
    with engine.client() as client:
        return images.import_debian(client)


@pytest.fixture(scope="session")
def _outside(request, engine):
    servers = Outside(engine)
    with engine.client(timeout=240) as client:
        if request.config.getoption("--containerfile"):
            containerfile.build_proxy(client, servers)
        else:
            import_helper(client, "proxy")
    return servers


@pytest.fixture
def outside(_outside):
    """Servers beyond the engine, which has the proxy's image."""
    _outside.take()
    _outside.take_requests()
    return _outside


@pytest.fixture(scope="session")
def _registry(engine):
    return Registry(engine)


@pytest.fixture
def registry(_registry, monkeypatch):
    """A real registry, with the host logged in to it."""
    monkeypatch.setenv("DOCKER_CONFIG", str(_registry.directory))
    return _registry


@pytest.fixture(scope="session")
def public_registry(engine):
    return Registry(engine, is_public=True)


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A repository of the working tree's files, with the clutter that a developer's checkout has."""
    place = tmp_path_factory.mktemp("checkout")
    listed = machine.sh("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=machine.ROOT)
    for name in listed.split("\0"):
        if name and (machine.ROOT / name).exists():
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(machine.ROOT / name, place / name, follow_symlinks=False)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "--all"), ("commit", "--message", "test")):
        machine.sh("git", *identity, *command, cwd=place)
    for clutter in (".venv/secret", ".env", "client.key"):
        (place / clutter).parent.mkdir(exist_ok=True)
        (place / clutter).write_text("clutter")
    return place


@pytest.fixture
def sockets():
    """A directory whose path is short enough for unix sockets."""
    with tempfile.TemporaryDirectory(prefix="sbx-", dir="/tmp") as directory:
        yield Path(directory)


@pytest.fixture
def real_lab(engine, image):
    lab = Lab(engine, image)
    yield lab
    lab.clear()


@pytest.fixture
def fake_lab(sockets):
    with Fake(sockets / "fake.sock") as fake:
        yield Lab(fake, IMAGE)


@pytest.fixture
def lab(real_lab):
    """tests/unit and tests/conformance replace this one."""
    return real_lab


@pytest.fixture
def proxy(lab, sockets):
    """Sends the lab's modules through a fault proxy. A fault that was never reached fails the test."""
    with Proxy(sockets / "proxy.sock", lab.engine.socket) as started:
        lab.options["docker_host"] = started.url
        yield started
    assert not [rule.pattern for rule in started.rules if not rule.hits], started.calls


@pytest.fixture
def ansible(lab, tmp_path, request):
    directory = tmp_path / "controller"
    directory.mkdir()
    option = request.config.getoption
    controller = Controller(
        directory, os.path.abspath(option("--ansible-bin")), os.path.abspath(option("--module-python")), lab.options
    )
    yield controller
    controller.close()


@pytest.fixture
def pipelines(lab, ansible, tmp_path):
    return Pipelines(lab, ansible, tmp_path)


@pytest.fixture
def image_made_by(lab):
    name = f"{lab.prefix}:local"

    def make(script):
        container = lab.container("maker", {}, command=["sh", "-ec", script])
        assert lab.client.wait(container)["StatusCode"] == 0
        lab.client.commit(container, *name.split(":"))
        return name

    yield make
    lab.clear()
    lab.ok("prune", caches=True, **lab.engine.options)
    lab.client.remove_image(name)


@pytest.fixture
def stubborn():
    return Stubborn()


@contextmanager
def no_sight_of_the_hosts_processes():
    """As for a module that reaches its engine on another machine."""
    listdir = os.listdir
    os.listdir = lambda path: [] if path == "/proc" else listdir(path)
    yield


@pytest.fixture(params=[nullcontext, no_sight_of_the_hosts_processes], ids=["from the host", "from inside"])
def around(request):
    return request.param
