# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Stand-ins for a source and a destination on the controller. The controller never takes their paths from the host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, cast

from ..._base.files import source
from ..._base.files.archive import Archive
from ..._base.files.destination import Arrival, Finding, Guard, Incoming, Receiver
from ..._base.files.options import FetchResult, RefusedEntry
from ..._base.files.pack import Packed, repack
from ..._base.files.patterns import Parts
from .server import LinkServer, PendingCall
from .wire import CHUNK


class ControllerSource:
    def __init__(self, link: LinkServer, number: int) -> None:
        self.packed = Packed()
        self._number = number  # Its place in the task's src.
        self._link = link

    def describe(self, check: source.Check) -> source.SourceInfo:
        return source.SourceInfo(*self._link.call("describe_source", check, number=self._number))

    def chunks(self, placement: source.Placement, check: source.Check) -> Iterator[bytes]:
        """Yield the archive, and request each next chunk while the engine reads the current one."""
        pending = self._link.begin("pack", number=self._number, placement=placement._asdict())
        while (reply := self._link.finish(pending, check)).data:
            pending = self._link.begin("more")
            yield reply.data
        self.packed = Packed(**reply.fields["reply"])


class ControllerDestination:
    def __init__(self, link: LinkServer) -> None:
        self._link = link

    def require_usable(self, check: source.Check) -> None:
        self._link.call("check_dest", check)

    def begin_run(self, check: source.Check, replaced: Sequence[Parts] | None = None) -> None:
        self._link.call("begin_run", check, replaced=replaced)

    def remove_earlier_run(self, check: source.Check) -> bool:
        return bool(self._link.call("remove_earlier_run", check))

    def conclude(self, artifacts: Sequence[Parts], check: source.Check, guard: Guard) -> tuple[Arrival, list[Finding]]:
        arrival, findings = self._link.call("conclude", check, artifacts=artifacts)
        return _arrival(*arrival), [Finding(*each) for each in findings]

    @contextmanager
    def receiving(self, incoming: Incoming, check: source.Check, guard: Guard) -> Iterator[Receiver]:
        """Yield a receiver. `guard` is unused, as the controller itself removes what was staged and not merged."""
        yield _ControllerReceiver(self._link, self._link.begin("receive", **incoming._asdict()), check)


def _arrival(fetched: dict[str, Any], changed: bool, warnings: list[str]) -> Arrival:
    refused = [RefusedEntry(**each) for each in fetched.pop("refused")]
    return Arrival(FetchResult(**fetched, refused=refused), changed, warnings)


class _ControllerReceiver:
    def __init__(self, link: LinkServer, pending: PendingCall, check: source.Check) -> None:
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
        return _arrival(*self._link.call("merge", self._check, has_matches=has_matches))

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
