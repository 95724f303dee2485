# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The controller's end of the link: it polls the module, and carries out its calls. wire.py has the protocol."""

from __future__ import annotations

import contextvars
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any, cast

from ansible.errors import AnsibleError

from ...module_utils._base.errors import SandboxError
from ...module_utils._base.files.archive import Archive
from ...module_utils._base.files.destination import Incoming
from ...module_utils._base.files.patterns import Parts
from ...module_utils._base.files.source import Placement, Source
from ...module_utils._base.text.display import one_line
from ...module_utils._core.link.wire import CHUNK, ERRORS, Message, new_tokens
from ...module_utils._core.watchdog import undone_on_death
from .channels import NoModule, PollingChannel
from .controller_files import ControllerFiles
from .live_display import LiveDisplay

_WIND_DOWN = 30.0  # A fetch that was cut short gets this long to remove what it has staged.
_RETRIES, _RETRY_PAUSE = 2, 1.0
_TIME_TO_END = 2.0  # A module that has closed the link returns its result within this time.


class _Ended(Exception):
    """The module has nothing more to ask."""


class _Interrupted(Exception):
    """The module has given a transfer up, and gone on to another call."""

    def __init__(self, call: Message) -> None:
        self.call = call


class LinkClient:
    def __init__(self, files: ControllerFiles | None, display: LiveDisplay | None) -> None:
        self.tokens = new_tokens()
        self.failure: str | None = None
        self._files = files
        self._display = display
        self._channel: PollingChannel | None = None
        self._requests = 0
        self._module_ended = threading.Event()
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=(self._run,), daemon=True)

    def start(self, channel: PollingChannel) -> None:
        if not self._channel:
            self._channel = channel
            self._thread.start()

    def close(self) -> None:
        self._module_ended.set()
        if self._channel:
            if self._requests:  # The module's last answer may still be on its way.
                self._thread.join(_TIME_TO_END)
            self._channel.close()
            self._thread.join(_WIND_DOWN)
            self._channel.close()  # The thread may have been starting a connector during the first close.

    def _run(self) -> None:
        try:
            call = self._next_call(Message({}))
            while True:
                try:
                    call = self._next_call(self._reply_to(call))
                except _Interrupted as interrupted:
                    call = interrupted.call
        except _Ended:
            pass
        except Exception as error:  # A connection plugin, or a host's malformed message, can raise anything.
            if not self._module_ended.wait(_TIME_TO_END):
                self.failure = one_line(str(error) or type(error).__name__)
                self._tell_module(self.failure)

    def _tell_module(self, failure: str) -> None:
        """Tell the module that the link is broken, so that it does not wait for a reply until its deadline."""
        channel = cast(PollingChannel, self._channel)
        channel.close()
        with suppress(Exception):
            channel.exchange(Message({"broken": failure, "live": False}))

    def _next_call(self, reply: Message) -> Message:
        """Send the reply, and return the module's next call. Meanwhile, show live output and write the log."""
        while True:
            self._check()
            wants_live = bool(self._display and self._display.is_ready)
            fields = {**reply.fields, "number": self._requests + 1, "live": wants_live}
            if self._files and self._files.log_error:
                fields["log_error"] = str(self._files.log_error)
            try:
                response = self._exchange(Message(fields, reply.data))
            except NoModule:
                if self._requests:
                    raise EOFError("the module is no longer listening") from None
                continue
            except OSError as error:  # A fetch would mistake an OSError for a fault of the controller's disk.
                raise EOFError(str(error)) from error
            self._requests, reply = self._requests + 1, Message({})
            if "end" in response.fields:
                raise _Ended
            if self._display:
                self._display.show(response.fields["lines"])
            if "call" in response.fields:
                return response
            if response.data and self._files:
                self._files.append_to_log(response.data)

    def _exchange(self, request: Message) -> Message:
        """Send the request, with retries. The module recognises a repeat by its number, and repeats its answer."""
        channel = cast(PollingChannel, self._channel)
        for _ in range(_RETRIES):
            try:
                return channel.exchange(request)
            except (OSError, EOFError, AnsibleError):
                channel.close()
                self._module_ended.wait(_RETRY_PAUSE)
                self._check()
        return channel.exchange(request)

    def _check(self) -> None:
        if self._module_ended.is_set():
            raise _Ended

    def _reply_to(self, call: Message) -> Message:
        files, arguments = self._files, call.fields["arguments"]
        if not files:
            raise ValueError("the host asked for files, and the task has none on the controller")
        work: dict[str, Callable[[], Any]] = {
            "describe_source": lambda: files.source(arguments["number"]).describe(self._check),
            "pack": lambda: self._pack(files.source(arguments["number"]), Placement(**arguments["placement"])),
            "check_dest": lambda: files.destination.require_usable(self._check),
            "begin_run": lambda: self._begin_run(files, arguments["replaced"]),
            "remove_earlier_run": lambda: files.destination.remove_earlier_run(self._check),
            "receive": lambda: self._receive(files, Incoming(**arguments)),
            "conclude": lambda: self._conclude(files, arguments["artifacts"]),
            "check_log": files.check_log,
        }
        try:
            return Message({"reply": work[call.fields["call"]]()})
        except SandboxError as error:
            kind = next(name for name, each in ERRORS.items() if isinstance(error, each))
            return Message({"error": [kind, str(error)]})

    def _expect(self, reply: Message, *names: str) -> Message:
        if (call := self._next_call(reply)).fields["call"] not in names:
            raise _Interrupted(call)
        return call

    def _pack(self, source: Source, placement: Placement) -> dict[str, Any]:
        for chunk in _gathered(source.chunks(placement, self._check)):
            self._expect(Message({"reply": None}, chunk), "more")
        return asdict(source.packed)

    def _receive(self, files: ControllerFiles, incoming: Incoming) -> list[Any]:
        incoming = incoming._replace(place=_below_dest(incoming.place))
        done = Message({"reply": None})
        with files.destination.receiving(incoming, self._check, undone_on_death) as receiver:
            receiver.unpack(Archive(io.BufferedReader(_Stream(lambda: self._expect(done, "data").data))))
            while (call := self._expect(done, "data", "merge")).fields["call"] == "data":
                pass  # The unpacker stops before the second block of the archive's end marker.
            fetched, changed, warnings = receiver.merge(has_matches=call.fields["arguments"]["has_matches"])
        return [asdict(fetched), changed, warnings]

    def _begin_run(self, files: ControllerFiles, replaced: list[Parts] | None) -> None:
        files.begin_run(self._check, replaced and [_below_dest(each) for each in replaced])

    def _conclude(self, files: ControllerFiles, artifacts: list[Parts]) -> list[Any]:
        wanted = [_below_dest(each) for each in artifacts]
        (fetched, changed, warnings), findings = files.destination.conclude(wanted, self._check, undone_on_death)
        return [[asdict(fetched), changed, warnings], findings]


def _below_dest(parts: Parts) -> Parts:
    if any(part in ("", ".", "..") or "/" in part or "\0" in part for part in parts):
        raise ValueError("the host named a path outside dest")
    return tuple(parts)


def _gathered(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Join small chunks into large ones, because each chunk costs a round trip."""
    pieces, size = [], 0
    for chunk in chunks:
        pieces.append(chunk)
        size += len(chunk)
        if size >= CHUNK:
            yield b"".join(pieces)
            pieces, size = [], 0
    if size:
        yield b"".join(pieces)


class _Stream(io.RawIOBase):
    def __init__(self, next_chunk: Callable[[], bytes]) -> None:
        self._next_chunk = next_chunk
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._chunk.readinto(buffer)):
            self._chunk = io.BytesIO(self._next_chunk())
        return count
