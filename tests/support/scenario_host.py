"""Keeps a SystemdHost, or only an engine, running between the steps of a molecule scenario.

Usage: python -m tests.support.scenario_host bare|equipped|engine|destroy

Each step is a process of its own, and a private engine ends with the process that started it. So a keeper process
holds the engine and the host. It holds a lock on a file too, and ends when that file is removed.
"""

import fcntl
import json
import os
import select
import shutil
import sys
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path

from . import engines, images, machine
from .host_images import apt_archive, host_tree
from .systemd_host import SystemdHost

LOCK = "host.lock"
_READY = "ready"


def create(directory, kind):
    if not machine.IS_ROOT:
        sys.exit("Only root can start a scenario's host.")
    destroy(directory)
    machine.install("engine", "test")
    if kind == "engine":  # Images are built here, so that Ctrl-C stops a slow first build.
        apt_archive()
    else:
        host_tree(equipped=kind == "equipped")
    owner = _molecule_test()
    reading, writing = os.pipe()
    if os.fork() == 0:
        try:
            _detach()
            _keep(directory, kind, owner, writing)
        except BaseException:
            os.write(writing, traceback.format_exc().encode())
        finally:
            os._exit(0)
    os.close(writing)
    if (said := os.read(reading, 65536).decode(errors="replace")) != _READY:
        sys.exit(f"The host did not start.\n{said}")


def destroy(directory):
    """Returns when all of the host is gone."""
    with suppress(FileNotFoundError), open(directory / LOCK) as lock:
        (directory / LOCK).unlink()
        fcntl.flock(lock, fcntl.LOCK_EX)


def _molecule_test():
    """A pidfd of the `molecule test` above this process, if it is to destroy the host. It does not after Ctrl-C."""
    parents = {pid: parent for pid, parent, _ in machine.processes()}
    pid = os.getpid()
    while pid := parents.get(pid):
        argv = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        if b"molecule" in map(os.path.basename, argv[:3]):
            keeps = {b"never", b"--destroy=never"} & set(argv)
            return os.pidfd_open(pid) if b"test" in argv and not keeps else None
    return None


def _detach():
    """Ansible waits for all who hold a task's output."""
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)


def _engine_inventory(engine):
    with engine.client(timeout=240) as client, open(apt_archive(), "rb") as archive:
        images.import_archive(client, "sandbox-test-apt", archive, ["ENV PATH=/usr/sbin:/usr/bin"])
    inventory = engine.directory / "inventory.json"
    inventory.write_text(json.dumps({"all": {"vars": {"ansible_sandbox_docker_host": engine.url}}}))
    return inventory


def _keep(directory, kind, owner, starter):
    inventory, home = directory / "inventory/host.json", directory / "home"
    with open(directory / LOCK, "w") as lock, ExitStack() as stack:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stack.callback(shutil.rmtree, home, ignore_errors=True)
        stack.callback(inventory.unlink, missing_ok=True)
        engine = stack.enter_context(engines.Docker())
        home.mkdir(exist_ok=True)
        if kind == "engine":
            inventory.symlink_to(_engine_inventory(engine))
        else:
            inventory.symlink_to(stack.enter_context(SystemdHost(engine, equipped=kind == "equipped")).inventory)
        os.write(starter, _READY.encode())
        while os.fstat(lock.fileno()).st_nlink:
            if select.select([] if owner is None else [owner], [], [], 0.1)[0]:
                break


if __name__ == "__main__":
    machine.end_on_signals()
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    ephemeral = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"])
    if sys.argv[1] == "destroy":
        destroy(ephemeral)
    else:
        create(ephemeral, sys.argv[1])
