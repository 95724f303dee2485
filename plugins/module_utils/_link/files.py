# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A source and a destination that are on the controller. It knows their paths itself, and takes none from here."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from .._files.archive import Archive
from .._files.destination import Arrival, Guard, Incoming, Receiver
from .._files.pack import Packed, repack
from .._files.selection import Parts
from .._files.source import Check, Placement, SourceInfo
from .._files.unpack import FetchResult, RefusedEntry
from .server import LinkServer, PendingCall
from .wire import CHUNK


class ControllerSource:
    def __init__(self, link: LinkServer) -> None:
        self.packed = Packed()
        self._link = link

    def describe(self, check: Check) -> SourceInfo:
        return SourceInfo(*self._link.call("describe_source", check))

    def chunks(self, placement: Placement, check: Check) -> Iterator[bytes]:
        """The next chunk is on its way while the engine reads this one."""
        pending = self._link.begin("pack", **placement._asdict())
        while (reply := self._link.finish(pending, check)).data:
            pending = self._link.begin("more")
            yield reply.data
        self.packed = Packed(**reply.fields["reply"])


class ControllerDestination:
    def __init__(self, link: LinkServer) -> None:
        self._link = link

    def require_usable(self, check: Check) -> None:
        self._link.call("check_dest", check)

    def first_match(self, pattern: Parts, check: Check) -> str | None:
        return cast("str | None", self._link.call("first_match", check, pattern=pattern))

    @contextmanager
    def receiving(self, incoming: Incoming, check: Check, guard: Guard) -> Iterator[Receiver]:
        """The controller has a guard of its own. It drops what was not merged at the next call, or the task's end."""
        yield _ControllerReceiver(self._link, self._link.begin("receive", **incoming._asdict()), check)


class _ControllerReceiver:
    def __init__(self, link: LinkServer, pending: PendingCall, check: Check) -> None:
        self._link = link
        self._pending = pending
        self._check = check
        self._unsent: list[bytes] = []
        self._size = 0

    def unpack(self, archive: Archive) -> None:
        repack(archive, cast(IO[bytes], self))
        self._send()

    def merge(self, *, has_matches: bool) -> Arrival:
        self._link.finish(self._pending, self._check)
        fetched, changed, warnings = self._link.call("merge", self._check, has_matches=has_matches)
        refused: list[Any] = fetched.pop("refused")
        return Arrival(FetchResult(**fetched, refused=[RefusedEntry(**each) for each in refused]), changed, warnings)

    def write(self, data: bytes) -> None:
        self._unsent.append(data)
        self._size += len(data)
        if self._size >= CHUNK:
            self._send()

    def _send(self) -> None:
        if self._size:
            self._link.finish(self._pending, self._check)
            self._pending = self._link.begin("data", b"".join(self._unsent))
            self._unsent, self._size = [], 0
