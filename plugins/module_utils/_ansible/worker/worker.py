# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The worker that stays on a host for one run of a pipeline. It runs the jobs that the controller hands it.

A request may have `options` (the first one alone), `pieces` of archives, archives to `drop`, jobs to `start`, and
`end`. A response has `pieces` of logs and archives, live `lines`, and the `results` of the jobs whose files have all
been sent. The last response has `ended`.
"""

from __future__ import annotations

import os
import queue
import select
import shutil
import tempfile
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from ..._base.errors import BadInput, SandboxError, UnfitHost
from ..._base.text.display import quoted
from ..._core.engine.deadline import Cancellation, Deadline
from ..._core.link.listener import Listener
from ..._core.link.wire import Message, Tokens
from ..._core.watchdog import undone_on_death
from ..result import masked
from .host import check_host
from .job_process import JobProcess, WriteToJournal
from .outbox import Outbox, split_pieces
from .request import JobRequest

_TICK = 0.05  # A request waits this long for news. The controller may meanwhile have got a job to start.
_PATIENCE = 300  # After this long without a request, the controller is taken for gone.
_TIME_TO_CANCEL = 900
_MOST_LINES = 5000  # In one response. The jobs thin their output while the worker does not read.


class Worker:
    def __init__(self, cancellation: Cancellation, write_to_journal: WriteToJournal) -> None:
        self._cancellation = cancellation
        self._write_to_journal = write_to_journal
        self._jobs: list[JobProcess] = []
        self._store = ""
        self._outbox = Outbox("")
        self._cleanup = ExitStack()

    def serve(self, tokens: Tokens) -> None:
        """Answer the controller until it says `end`, or is gone. Leave no job and no file behind."""
        requests, responses = queue.SimpleQueue[Message](), queue.SimpleQueue[Message]()

        def answer(request: Message) -> Message:  # Only the main thread forks.
            requests.put(request)
            return responses.get()

        listener, silence = Listener(tokens, answer), Deadline(_PATIENCE)
        listener.start()
        with self._cleanup:
            while not (self._cancellation.reason or silence.passed()):
                try:
                    request = requests.get(timeout=_TICK)
                except queue.Empty:
                    continue
                responses.put(response := self._respond(request))
                silence = Deadline(_PATIENCE)
                if "ended" in response.fields:
                    listener.answering.acquire(timeout=_PATIENCE)
                    return

    def _respond(self, request: Message) -> Message:
        fields = request.fields
        try:
            if "options" in fields:
                return self._begin(fields["options"])
            for name, piece in split_pieces(fields.get("pieces", []), request.data):
                with open(os.path.join(self._store, name), "ab") as file:
                    file.write(piece)
            for name in fields.get("drop", []):
                os.unlink(os.path.join(self._store, name))
            for job in map(JobRequest.from_json, fields.get("start", [])):
                self._jobs.append(JobProcess(job, self._store, self._write_to_journal))
                self._outbox.add(job.log)
            if fields.get("end"):
                self._cancel_jobs()
                if not self._jobs:
                    return self._end()
            return self._news(is_busy=bool(request.data))
        except OSError as error:
            return self._end(failure=f"Its staging_dir cannot be used: {error.strerror}.")
        except SandboxError as error:
            return self._end(failure=str(error))

    def _begin(self, options: dict[str, Any]) -> Message:
        try:
            host, staging_dir = check_host(options, self._cancellation)
        except SandboxError as error:
            is_mistake = isinstance(error, BadInput) and not isinstance(error, UnfitHost)
            return self._end(**{"refusal" if is_mistake else "failure": masked(options, str(error))})
        self._store = tempfile.mkdtemp(prefix="buildhost-pipeline-", dir=staging_dir)
        self._outbox, remove = Outbox(self._store), partial(shutil.rmtree, self._store, ignore_errors=True)
        self._cleanup.enter_context(undone_on_death(remove, ()))
        self._cleanup.callback(remove)
        self._cleanup.callback(self._abandon_jobs)
        return Message({"host": host})

    def _end(self, **reason: str) -> Message:
        self._cleanup.close()
        left = f"The directory {quoted(self._store)} could not be removed." if os.path.lexists(self._store) else None
        return Message({"ended": True, "leftover": left, **reason})

    def _news(self, *, is_busy: bool) -> Message:
        pieces, data = self._outbox.take()
        has_more = is_busy or pieces or any(job.has_exited for job in self._jobs)
        lines = self._read_jobs(0 if has_more else _TICK)
        if not pieces:
            pieces, data = self._outbox.take()
        results = {}
        for job in [each for each in self._jobs if each.has_exited]:
            if all(map(self._outbox.has_sent, files := _files_to_send(job))):
                results[job.request.id] = job.result
                self._jobs.remove(job)
                for name in files:
                    self._outbox.forget(name)
                with suppress(FileNotFoundError):
                    os.unlink(os.path.join(self._store, job.request.log))
        return Message({"pieces": pieces, "lines": lines, "results": results}, data)

    def _read_jobs(self, seconds: float) -> list[tuple[str, list[Any]]]:
        lines, count = [], 0
        while count < _MOST_LINES:
            running, poller = {job.fileno(): job for job in self._jobs if not job.has_exited}, select.poll()
            for descriptor in running:
                poller.register(descriptor, select.POLLIN)
            if not (ready := poller.poll(seconds * 1000)):
                break
            seconds = 0
            for job in (running[descriptor] for descriptor, _ in ready):
                lines.append((job.request.id, job.read()))
                count += len(lines[-1][1])
                for name in _files_to_send(job) if job.has_exited else ():
                    self._outbox.add(name)
        return lines

    def _cancel_jobs(self) -> None:
        for job in self._jobs:
            job.cancel()

    def _abandon_jobs(self) -> None:
        """Cancel the jobs whose results nobody will ask for, and wait for their teardown."""
        self._cancel_jobs()
        deadline = Deadline(_TIME_TO_CANCEL)
        while not (all(job.has_exited for job in self._jobs) or deadline.passed()):
            self._read_jobs(_TICK)
        for job in self._jobs:
            job.kill()


def _files_to_send(job: JobProcess) -> list[str]:
    return [job.request.log, *(job.result or {}).get("archives", {})]
