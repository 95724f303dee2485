import json
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import images
from tests.support.controller import Controller
from tests.support.guest import PATIENCE, Guest
from tests.support.helper_images import import_helper
from tests.support.lab import Lab

from .kinds import KINDS, UNFIT, Kind, play, report


class Host(NamedTuple):
    kind: Kind
    guest: Guest
    docker_host: str  # As the guest sees it.


def pytest_generate_tests(metafunc):
    if "host" in metafunc.fixturenames:
        kinds = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in KINDS]
        metafunc.parametrize("host", kinds, indirect=True, scope="session")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    chosen = set(config.getoption("--host")) or {*KINDS, UNFIT}
    if unknown := chosen - {*KINDS, UNFIT}:
        raise pytest.UsageError(f"No such kind of host: {', '.join(unknown)}. There are: {' '.join([*KINDS, UNFIT])}")

    def applies(item):
        if item.path.parent.name != "hosts":
            return True
        name = item.get_closest_marker("xdist_group").args[0]
        needs = [each for each in ("quotas", "selinux", "user_namespace", "user") if item.get_closest_marker(each)]
        return name in chosen and all(getattr(KINDS[name], each) for each in needs)

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)
    for item in items:
        item.add_marker(pytest.mark.timeout(2 * PATIENCE))


@pytest.fixture(scope="session")
def controller(tmp_path_factory):
    started = Controller(tmp_path_factory.mktemp("controller"), Path(sys.executable).parent, None, {})
    yield started
    started.close()


@pytest.fixture(scope="session")
def host(request, controller):
    kind = KINDS[request.param]
    with Guest(selinux=kind.selinux) as guest:
        if kind.bare:
            guest.sh("DEBIAN_FRONTEND=noninteractive dpkg --purge docker.io")
        if kind.daemon:
            guest.sh("mkdir -p /etc/docker; cat >/etc/docker/daemon.json", json.dumps(dict(kind.daemon)))
        if kind.remapped:  # Only now is there something for check mode to leave undone.
            run = play(controller, guest, "host", flags=["--check"], **kind.variables)
            assert run.rc == 0, run.output
            assert "Would turn on userns-remap" in run.output, run.output
            assert json.loads(guest.sh("cat /etc/docker/daemon.json")) == dict(kind.daemon)
        run = play(controller, guest, "host", **kind.variables, sandbox_host_probe=False)
        assert run.rc == 0, run.output
        yield Host(kind, guest, report(run)["docker_host"])


@pytest.fixture(scope="session")
def engine(host):
    reached = host.guest.engine(host.docker_host.removeprefix("unix://"))
    reached.podman = host.kind.engine == "podman"
    with reached.client() as client:
        import_helper(client, "proxy")  # The guest has no package sources, from which the role would build it.
    return reached


@pytest.fixture(scope="session")
def image(engine):
    with engine.client() as client:
        return images.import_busybox(client, "localhost/busybox")


@pytest.fixture
def lab(engine, image):
    made = Lab(engine, image)
    yield made
    made.clear()
