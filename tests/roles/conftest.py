import json
import os
from pathlib import Path

import pytest

from tests.support.controller import COLLECTION, Controller
from tests.support.systemd_host import SystemdHost


class Operator:
    """Runs Ansible against one host, with a home and a temporary directory of its own."""

    def __init__(self, controller, host, temporary):
        self.host = host
        self.home = controller.directory
        self.temporary = temporary  # Ansible puts a socket there.
        self.environment = controller.environment
        self._controller = controller
        self.environment.update(HOME=self.home, TMPDIR=self.temporary)

    def playbook(self, name, *flags, **variables):
        """`name` is one of the collection's playbooks, or a path."""
        playbook = name if isinstance(name, Path) else f"{COLLECTION}.{name}"
        arguments = (playbook, "--inventory", self.host.inventory, "--extra-vars", json.dumps(variables), *flags)
        return self._controller.start("ansible-playbook", *arguments).wait()

    def staged(self):
        """The roles' temporary files, on the controller and on the host."""
        here = [*self.temporary.glob("sandbox-*"), *self.home.rglob(".sandbox-fetch-*")]
        return here + self.host.sh("find /var/tmp /tmp -maxdepth 1 -name 'sandbox-*'").split()


@pytest.fixture(scope="session")
def _equipped(engine):
    """One host serves all the tests of an xdist group."""
    with SystemdHost(engine, equipped=True) as started:
        yield started


@pytest.fixture
def controller(tmp_path, request):
    started = Controller(tmp_path, os.path.abspath(request.config.getoption("--ansible-bin")), None, {})
    yield started
    started.close()


@pytest.fixture
def on_bare_host(engine, controller, sockets):
    with SystemdHost(engine, equipped=False) as bare:
        yield Operator(controller, bare, sockets)


@pytest.fixture
def host(_equipped):
    yield _equipped
    _equipped.clear()


@pytest.fixture
def operator(host, controller, sockets):
    return Operator(controller, host, sockets)
