import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.controller import COLLECTION, Controller
from tests.support.machine import ROOT
from tests.support.systemd_host import SystemdHost, import_host


class Hosts:
    """Installing an engine is the slowest part, so one host serves all the tests of an xdist group."""

    def __init__(self, engine, stack):
        image = import_host(engine)
        self._boot = lambda: stack.enter_context(SystemdHost(engine, image))
        self._shared = None
        self._equipped = False

    def bare(self):
        host = self._boot()
        self._shared = self._shared or host
        return host

    def equipped(self):
        self._shared = self._shared or self._boot()
        if not self._equipped:
            self._shared.equip()
            self._equipped = True
        return self._shared


class Operator:
    """Runs Ansible against one host, with a home and a temporary directory of its own."""

    def __init__(self, controller, host, temporary):
        self.host = host
        self.home = controller.directory
        self.temporary = temporary  # Ansible puts a socket there.
        self._controller = controller
        controller.environment.update(HOME=self.home, TMPDIR=self.temporary)

    def playbook(self, name, *flags, **variables):
        """`name` is one of the collection's playbooks, or a path."""
        playbook = name if isinstance(name, Path) else f"{COLLECTION}.{name}"
        arguments = (playbook, "--inventory", self.host.inventory, "--extra-vars", json.dumps(variables), *flags)
        return self._controller.start("ansible-playbook", *arguments).wait()

    def molecule(self, scenario):
        tools = Path(sys.executable).parent
        return self._controller.start(
            *(tools / "molecule", "--base-config", ROOT / "extensions/molecule/config.yml", "test", "-s", scenario),
            cwd=ROOT,
            PATH=f"{tools}{os.pathsep}{os.environ['PATH']}",
            SCENARIO_INVENTORY=self.host.inventory,
            MOLECULE_EPHEMERAL_DIRECTORY=self.home / "molecule",
            NO_COLOR=1,
        ).wait()

    def staged(self):
        """The roles' temporary files, on the controller and on the host."""
        here = [*self.temporary.glob("sandbox-*"), *self.home.rglob(".incoming-*")]
        return here + self.host.sh("find /var/tmp /tmp -maxdepth 1 -name 'sandbox-*'").split()


@pytest.fixture(scope="session")
def hosts(engine):
    with ExitStack() as stack:
        yield Hosts(engine, stack)


@pytest.fixture
def controller(tmp_path, request):
    started = Controller(tmp_path, os.path.abspath(request.config.getoption("--ansible-bin")), None, {})
    yield started
    started.close()


@pytest.fixture
def on_bare_host(hosts, controller, sockets):
    return Operator(controller, hosts.bare(), sockets)


@pytest.fixture
def host(hosts):
    equipped = hosts.equipped()
    yield equipped
    equipped.clear()


@pytest.fixture
def operator(host, controller, sockets):
    return Operator(controller, host, sockets)
