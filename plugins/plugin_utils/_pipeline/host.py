# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The controller's view of one worker: it hands it jobs and archives, and takes their output and their results."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any, NamedTuple, cast

from ...module_utils._ansible.worker.outbox import Outbox, split_pieces
from ...module_utils._ansible.worker.request import JobRequest
from ...module_utils._base.errors import BadInput
from ...module_utils._base.text.display import one_line
from ...module_utils._base.units import parse_duration
from ...module_utils._core.engine.deadline import Deadline
from ...module_utils._core.link.wire import Message, read_message
from .settings import HostSettings, read_host_settings
from .tags import HostProfile

_TIME_TO_START = 120  # For the login, the module's transfer and its imports, beside api_timeout.
_LEAST_PATIENCE = 20


class Attempt(NamedTuple):
    """A job that a worker has been given, and where its news go."""

    request: JobRequest
    on_log: Callable[[memoryview], None]
    on_lines: Callable[[list[Any]], None]
    on_result: Callable[[dict[str, Any]], None]


class Host:
    """`store` is the controller's directory of archives. One request is on its way at any time."""

    def __init__(self, name: str, path: str, store: str) -> None:
        self.name = name
        self.profile: HostProfile | None = None  # It is known once the worker has checked its host.
        self.has_user_namespace = False
        self.refusal: str | None = None  # A mistake in the options.
        self.failure: str | None = None
        self.leftover: str | None = None
        self.has_ended = self.is_closed = self.has_cleaned_up = False
        self.has_files = False  # Whether it has been given a job.
        self.attempts: dict[str, Attempt] = {}
        self._store = store
        self._outbox = Outbox(store)
        self._archives: set[str] = set()  # Those that the host has, or is being sent.
        self._unstarted: list[JobRequest] = []
        self._to_drop: list[str] = []
        self._is_ending = False
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(path)
        self._stream = cast(IO[bytes], self._socket.makefile("rwb"))
        try:
            self.settings: HostSettings = read_host_settings(read_message(self._stream).fields)
        except BadInput as error:
            raise BadInput(f"For {name}: {error}") from None
        api_timeout = parse_duration("api_timeout", self.settings.merged.get("api_timeout") or "60s")
        self._patience = max(api_timeout, _LEAST_PATIENCE)
        self._socket.settimeout(self._patience)
        self._due = Deadline(_TIME_TO_START + api_timeout)

    def fileno(self) -> int:
        return self._socket.fileno()

    def begin(self, options: Mapping[str, Any]) -> None:
        Message({"options": options}).write(self._stream)

    def start(self, attempt: Attempt) -> None:
        request = attempt.request
        self.attempts[request.id] = attempt
        self.has_files = True
        self._unstarted.append(request)
        for name in request.input_names - self._archives:
            self._archives.add(name)
            self._outbox.add(name)

    def drop(self, name: str) -> None:
        """Have the worker delete an archive that no job will get again."""
        if name in self._archives:
            self._archives.remove(name)
            self._outbox.forget(name)
            self._to_drop.append(name)

    def end(self) -> None:
        """Have the worker cancel its jobs, clean up and end."""
        self._is_ending = True

    def receive(self) -> None:
        try:
            message = read_message(self._stream)
        except (OSError, EOFError, ValueError):
            self.give_up("Its process on the controller has died.")
            return
        fields = message.fields
        if "host" in fields:
            self.has_user_namespace, processor, room = fields["host"]
            self.profile = HostProfile(
                self.settings.slots or room, self.settings.tags, processor, self.settings.has_docker
            )
        for name, piece in split_pieces(fields.get("pieces", []), message.data):
            self._keep(name, piece)
        for attempt_id, lines in fields.get("lines", []):
            self.attempts[attempt_id].on_lines(lines)
        for attempt_id, result in fields.get("results", {}).items():
            result = result or _lost_result("The job's process on the host was killed.")
            self._archives.update(result.get("archives", ()))
            self.attempts.pop(attempt_id).on_result(result)
        if "ended" in fields:
            self.refusal, self.leftover = fields.get("refusal"), fields.get("leftover")
            self.has_cleaned_up = "leftover" in fields  # Only the worker itself sends that key.
            self._note_end(fields.get("failure"))

    def ask(self) -> None:
        """Send the next request."""
        self._due = Deadline(self._patience)
        if self.has_ended:
            return
        pieces, data = self._outbox.take()
        missing = set(self._outbox.unsent())
        starting = [each for each in self._unstarted if missing.isdisjoint(each.input_names) and not self._is_ending]
        self._unstarted = [each for each in self._unstarted if each not in starting]
        fields, self._to_drop = {"pieces": pieces, "drop": self._to_drop, "start": starting, "end": self._is_ending}, []
        try:
            Message(fields, data).write(self._stream)
        except OSError:
            self.give_up("Its process on the controller has died.")

    def check_patience(self) -> None:
        if self._due.passed():
            self.give_up(f"Nothing came from it for {self._due.seconds:g} s.")

    def _keep(self, name: str, piece: memoryview) -> None:
        """Write a piece of a file that an attempt is to send. The host does not choose any path."""
        for attempt in self.attempts.values():
            if name == attempt.request.log:
                attempt.on_log(piece)
            elif name in attempt.request.output_names:
                with open(os.path.join(self._store, name), "ab") as file:
                    file.write(piece)

    def give_up(self, failure: str) -> None:
        self.is_closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if not self.has_ended:
            self._note_end(failure)

    def _note_end(self, failure: str | None) -> None:
        self.has_ended, self.failure = True, failure and one_line(failure)
        attempts, self.attempts = self.attempts, {}
        for attempt in attempts.values():
            result = _lost_result(f"The host {self.name} was lost. {self.failure or ''}".strip())
            if attempt.request in self._unstarted:
                result.update(changed=False, verified=True)
            attempt.on_result(result)


def _lost_result(msg: str) -> dict[str, Any]:
    return {"failed": True, "msg": msg, "failure_kind": "infrastructure", "changed": True, "verified": False}
