# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Containment that outlives the module: a detached process that cleans up if the module is killed."""

from __future__ import annotations

import gc
import os
import socket
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ..._model.errors import SandboxError

if TYPE_CHECKING:  # The controller has a watchdog too, and no need of the SDK.
    from ..._engine.runner import Runner

HOST_WORK_SECONDS = 30  # The allowance for work on the host, which no deadline covers.


@contextmanager
def watchdog(runner: Runner | None, rescue: Callable[[], object], keep_open: Collection[int] = ()) -> Iterator[None]:
    """Runs `rescue`, which must be bounded, if the block raises, or if the module dies or freezes in it.

    A module counts as frozen once it is well past the deadline that its `runner` last worked under.
    """
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            pid = _fork()
            if pid == 0:
                try:
                    _watch(theirs, runner, rescue, keep_open)
                finally:
                    os._exit(0)
        try:
            if not ours.recv(1):
                raise SandboxError("The watchdog could not be started, so nothing was run.")
            yield
            with suppress(OSError):
                ours.send(b"\0")
        finally:
            ours.close()
            with suppress(ChildProcessError):  # Where SIGCHLD is ignored, the wait ends that way.
                os.waitpid(pid, 0)


def _fork() -> int:
    with warnings.catch_warnings():
        # Python warns if other threads exist. Ours only wait, and hold no lock that the child needs.
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            return os.fork()
        except OSError as error:
            raise SandboxError(f"The watchdog could not be started, so nothing was run: {error.strerror}.") from error


def _watch(
    line: socket.socket, runner: Runner | None, rescue: Callable[[], object], keep_open: Collection[int]
) -> None:
    os.setsid()  # Ansible ends an async task by killing its process group.
    gc.freeze()  # Or an inherited object could close its descriptor again, when the number has been reused.
    null = os.open(os.devnull, os.O_RDWR)
    for fd in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if fd < 3:
                os.dup2(null, fd)
            elif fd not in (null, line.fileno(), *keep_open):
                os.close(fd)
    line.settimeout(1)
    line.send(b"\0")
    while not runner or runner.current_deadline.overdue_by() < runner.api_timeout + HOST_WORK_SECONDS:
        with suppress(socket.timeout):
            if line.recv(1):
                return
            break
    rescue()
