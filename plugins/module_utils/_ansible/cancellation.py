# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Turns every way in which Ansible can end a task early into a cancellation."""

from __future__ import annotations

import os
import re
import select
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._engine.deadline import Cancellation

_STDOUT = 1
_BEAT = 0.4


def cancel_on_signals(cancellation: Cancellation) -> None:
    """The handlers stay for good and raise nothing, so a second signal cannot abort a clean-up."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup means what it says.
            signal.signal(number, lambda caught, _: cancellation.cancel(signal.Signals(caught).name))


@contextmanager
def cancel_on_hangup(cancellation: Cancellation) -> Iterator[None]:
    """Over ssh, the controller's leaving shows only on a write. Ansible ignores blank lines before a result."""
    done = threading.Event()
    worker, controller = _local_ansible()

    def beat() -> None:
        poller = select.poll()
        poller.register(_STDOUT, select.POLLOUT)
        try:
            while not done.wait(_BEAT):
                if worker and _parent(worker) != controller:
                    raise ProcessLookupError
                if poller.poll(0):  # Writable, or broken. A full pipe would block.
                    os.write(_STDOUT, b"\n")
        except OSError:
            cancellation.cancel("the controller hung up")

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _local_ansible() -> tuple[int, int]:
    """On a local connection, the pids of Ansible's worker and of the controller that forked it. Otherwise zeros.

    The worker has a session of its own, so when the terminal closes it lives on, and nothing reaches the module.
    The action plugins see to that too, but Ansible skips them for a module that is called by its short name.
    """
    with suppress(OSError):
        pid = os.getppid()
        while pid > 1:
            words, parent = _read(pid, "cmdline"), _parent(pid)
            if re.search(rb"/ansible(-playbook|-console)?\0", words) and words == _read(parent, "cmdline"):
                return pid, parent
            pid = parent
    return 0, 0


def _parent(pid: int) -> int:
    return int(_read(pid, "stat").rpartition(b")")[2].split()[1])


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
