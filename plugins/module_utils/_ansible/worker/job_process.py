# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Forks a process for one job, so that it has its own ledger and watchdog and need not import anything."""

from __future__ import annotations

import os
import signal
import socket
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ..._core.engine.deadline import Cancellation
from ..._core.link.live_feed import LiveFeed
from ..._core.link.wire import Message, read_message
from ..._core.watchdog import detach, fork
from ..._job.status.history import job_entry
from ..cancellation import cancel_on_signals
from ..result import masked
from .job import PipelineJob
from .request import JobRequest

WriteToJournal = Callable[[str, "dict[str, str]"], None]
_PAUSE = 0.1  # Output is gathered for this long.


class JobProcess:
    """The process cancels its job when the other end of `channel` closes, as it does if the worker dies."""

    def __init__(self, request: JobRequest, store: str, write_to_journal: WriteToJournal) -> None:
        self.request = request
        self.result: dict[str, Any] | None = None
        self.has_exited = False
        self.channel, theirs = socket.socketpair()
        with theirs:
            if (pid := fork()) == 0:
                try:
                    _run(request, store, theirs, write_to_journal)
                finally:
                    os._exit(0)
        self._pid = pid
        self._stream = _Unbuffered(self.channel)

    def fileno(self) -> int:
        return self.channel.fileno()

    def read(self) -> list[Any]:
        """Read one message, and return its lines of live output."""
        try:
            fields = read_message(self._stream).fields  # type: ignore[arg-type]
        except (EOFError, OSError):
            self.channel.close()
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)
            self.has_exited = True
            return []
        self.result = fields.get("result")
        return list(fields["lines"])

    def cancel(self) -> None:
        if not self.has_exited:
            with suppress(OSError):
                self.channel.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        """End a process that has not heeded its cancellation. Its watchdog then removes the sandbox."""
        if not self.has_exited:
            os.kill(self._pid, signal.SIGKILL)


class _Unbuffered:
    """A buffer could hold a message back from select."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel

    def read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size and (piece := self._channel.recv(size - len(data))):
            data += piece
        return bytes(data)


def _run(request: JobRequest, store: str, channel: socket.socket, write_to_journal: WriteToJournal) -> None:
    cancellation, live, has_ended = Cancellation(), LiveFeed(), threading.Event()
    cancel_on_signals(cancellation)
    detach(channel)

    def send(**fields: object) -> None:
        with suppress(OSError):
            channel.sendall(b"".join(Message(fields).parts()))

    def feed() -> None:
        while not has_ended.wait(_PAUSE):
            if lines := live.take():
                send(lines=lines)

    def await_hangup() -> None:
        with suppress(OSError):
            channel.recv(1)
        cancellation.cancel("the pipeline was interrupted")

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    threading.Thread(target=await_hangup, daemon=True).start()
    job = PipelineJob(request, store, live)
    try:
        result = job.run(cancellation)
        if job.params:
            write_to_journal(*job_entry(job.params, result, partial(masked, job.params)))
    except Exception:
        result = {"failed": True, "msg": masked(job.params, f"The job's process crashed:\n{traceback.format_exc()}")}
    has_ended.set()
    feeder.join()
    send(lines=live.take(), result=result)
