# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads how much of the engine's file system is free, which is cheap, and tells when that is low."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from ..._base import units
from ..._base.errors import SandboxError
from ..._base.workspace import WORKSPACE
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.resources.labels import LabelKeys
from ..._core.resources.objects import Container, reachable_mount
from ..container import lease, meter
from ..container.config import script_spec, volume_mount
from ..container.inside import start_and_await
from ..container.meter import Space
from ..container.temporary import TemporaryContainer

FULL_FOR = 10.0  # Long enough for the task that is to blame to stop and remove its own sandbox.
_LOOKS_AHEAD = 3  # Measuring through the engine and stopping take about as long as so many looks.
QUOTA, MEASURED = "quota", "measured"
LEAST_PER_FILE = 4 * units.KIB  # Every file counts at least this much, so that `disk` limits empty files too.
_LARGEST_RESERVE = 5 * 1024 * units.MIB
_MOST_RESERVED_FILES = 500_000


class Amount(NamedTuple):
    """An amount of a file system, in both of the units in which it can run out."""

    bytes: float = 0
    files: float = 0


_FULL = Amount(64 * units.MIB, 1000)


_FASTEST_WRITE = Amount(8192 * units.MIB, 200_000)  # In a second. One writer can fill the page cache at 5 GB.


LITTLE = Amount(8 * units.MIB, 1000)  # A sandbox that has written less is never blamed for a full disk.


def free(space: Space) -> Amount:
    """Return what is free. A file system such as btrfs has no fixed number of inodes."""
    return Amount(space.block_size * space.free_blocks, space.free_inodes if space.inodes else math.inf)


def reserve(space: Space) -> Amount:
    """Return what a task that starts now has to leave free. Half of what is free may always be used."""
    wanted = min(space.size / 5, _LARGEST_RESERVE), min(space.inodes / 5, _MOST_RESERVED_FILES)
    return Amount(*(min(part, available / 2) for part, available in zip(wanted, free(space))))


def is_quota(space: Space, limit: int | None) -> bool:
    """A quota shows as the size of the file system, rounded to a block."""
    return limit is not None and abs(space.size - limit) < space.block_size


class Headroom:
    def __init__(self, space: Space) -> None:
        self.free = self._free_at_first = free(space)
        self.free_when_measured: Amount | None = None
        self._reserve = reserve(space)
        self._about_to_go = Amount()  # What the disk will lose, at its present rate, before a stop could take effect.
        self._full_since: float | None = None

    def update(self, space: Space, *, is_stop_slow: bool) -> Amount:
        """Take a new look, and return what has been lost since the last."""
        lost, self.free = _lost(self.free, free(space)), free(space)
        if is_stop_slow:
            self._about_to_go = Amount(*(min(_LOOKS_AHEAD * each, 2 * kept) for each, kept in zip(lost, self._reserve)))
        return lost

    def lost_in_all(self) -> Amount:
        return _lost(self._free_at_first, self.free)

    def seconds_until_low(self, allowed_bytes: float) -> float:
        """Return how soon the fastest writer could reach the reserve, or write `allowed_bytes`."""
        seconds = [(left - kept) / rate for left, kept, rate in zip(self.free, self._reserve, _FASTEST_WRITE)]
        return min(*seconds, allowed_bytes / _FASTEST_WRITE.bytes)

    @property
    def is_low(self) -> bool:
        return bool(self._low_units())

    def is_low_and_changed(self) -> bool:
        """A disk that stays as it was, low as it may be, needs no new measurement."""
        before = self.free_when_measured
        return any(not before or abs(before[unit] - self.free[unit]) > LITTLE[unit] / 8 for unit in self._low_units())

    def blameless(self) -> Amount:
        """Return how much a sandbox may have written. Of a unit that is low, that is a quarter of what is left."""
        low = self._low_units()
        return Amount(*(max(self.free[unit] / 4, LITTLE[unit]) if unit in low else math.inf for unit in (0, 1)))

    def has_stayed_full(self) -> bool:
        if not any(left < min(kept / 8, full) for left, kept, full in zip(self.free, self._reserve, _FULL)):
            self._full_since = None
            return False
        self._full_since = self._full_since or time.monotonic()
        return time.monotonic() - self._full_since >= FULL_FOR

    def _low_units(self) -> list[int]:
        return [unit for unit, kept in enumerate(self._reserve) if self.free[unit] - self._about_to_go[unit] < kept]


def _lost(before: Amount, after: Amount) -> Amount:
    return Amount(*(old - new if old > new else 0 for old, new in zip(before, after)))


class SpaceReader:
    """Reads the file systems that a sandbox can write to: the volumes', and the images' if it has a capable root."""

    def __init__(self, engine: Engine, ledger: Ledger, main: Container, keeper: Container | None) -> None:
        self._engine = engine
        self._keys = ledger.keys
        self._main = self._inside = main
        self._keeper = keeper
        self._temporary = TemporaryContainer(engine, ledger, main, "space")
        self.is_on_host = bool(self._on_host())

    @contextmanager
    def open(self) -> Iterator[None]:
        """Where a root in the sandbox could forge what is read from inside, start a container that it cannot reach."""
        if self.is_on_host or not self._keeper:
            yield
            return
        main, labels = self._main, self._temporary.labels
        spec = script_spec(main, lease.KEEPER_USER, lease.keeper_command(self._keys.expiry(main.labels) or 0))
        mount = volume_mount(reachable_mount(main, WORKSPACE).name, WORKSPACE, labels, copy_image=False, read_only=True)
        with self._temporary:
            created = self._temporary.create_hardened(spec, [mount], Init=True)
            advice = "The sandbox's lease may have expired."
            self._inside, _ = start_and_await(self._engine, created, "The container that watches the disk", advice)
            yield

    def read(self, engine: Engine) -> list[Space]:
        """Return the file systems, or none if they cannot be read just now."""
        if not (spaces := self._on_host()):
            # A volume with a quota shows only that quota. The container's root then stands in for it.
            seen = meter.free_space(engine, self._inside, [WORKSPACE, "/"], engine.api_timeout)
            limit = self._keys.disk_limit(self._main.labels)
            spaces = [each for each in seen.values() if not is_quota(each, limit)][: 2 if self._keeper else 1]
        return spaces[:1] if len({each.size for each in spaces}) == 1 else spaces

    def _on_host(self) -> list[Space]:
        """Return the file systems if this process can see them all without a call to the engine."""
        keeper, directories = self._keeper, [each.directory for each in self._main.mounts if each.type == "volume"]
        if not (directories and meter.process_ids(keeper or self._main)):
            return []
        spaces = [space_around(directories[0])]
        if keeper and keeper.layer:
            spaces.append(space_around(keeper.layer))
        elif keeper:
            spaces.append(meter.free_space_from_host(keeper, ["/"]).get("/"))
        return [each for each in spaces if each] if all(spaces) else []


def disk_enforcement(engine: Engine, keys: LabelKeys, main: Container) -> str:
    """Say whether the kernel shows a quota on the workspace. An engine may accept a quota and not enforce it."""
    if (limit := keys.disk_limit(main.labels)) is None:
        return MEASURED
    if not (space := meter.free_space(engine, main, [WORKSPACE], engine.api_timeout).get(WORKSPACE)):
        engine.raise_if_cancelled()
        raise SandboxError("disk cannot be enforced: stat, which the image needs, did not run in the sandbox.")
    return QUOTA if is_quota(space, limit) else MEASURED


def space_around(volume_directory: str) -> Space | None:
    """A volume is in DATA/volumes/NAME/_data, and a layer as deep. A user who is not root may see no more than DATA."""
    try:
        with suppress(PermissionError):
            os.stat(volume_directory)
    except OSError:
        return None
    for directory in list(PurePosixPath(volume_directory).parents)[1:3]:
        with suppress(OSError):
            return meter.space_at(str(directory))
    return None
