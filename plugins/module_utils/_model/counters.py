# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The kernel's counters for a sandbox's cgroup, and how full its file systems are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .kernel import FIND_CGROUP
from .lease import KEEPER_PATH
from .units import KIB, MIB

# By cgroup v1's controller. Those under "" are cgroup v2's.
COUNTER_FILES = {
    "": ("cpu.stat", "memory.peak", "memory.events", "pids.events"),
    "cpuacct": ("cpuacct.usage",),
    "memory": ("memory.max_usage_in_bytes", "memory.oom_control"),
    "pids": ("pids.events",),
}
_PATHS = " ".join(f"{controller}/{name}" for controller, names in COUNTER_FILES.items() for name in names)
COUNTERS_SCRIPT = f"""{FIND_CGROUP}
for f in {_PATHS}; do [ -r "$cg/$f" ] && while read -r x; do echo "${{f#*/}} $x"; done <"$cg/$f"; done
"""
SPACE_SCRIPT = f"PATH={KEEPER_PATH}; exec stat -f -c '%S %b %a %c %d %n' \"$@\""


@dataclass
class Usage:
    cpu_seconds: float | None = None
    peak_memory: int | None = None


def total_usage(parts: Iterable[Usage]) -> Usage:
    """A sum that lacks a part would look complete, so it is unknown."""
    seconds, peaks = [], []
    for part in parts:
        seconds.append(part.cpu_seconds)
        peaks.append(part.peak_memory)
    known = [each for each in seconds if each is not None]
    return Usage(
        round(sum(known), 3) if known and known == seconds else None,
        max((each for each in peaks if each is not None), default=None),
    )


class Counters:
    """Made from lines of the form `FILE [KEY] NUMBER`."""

    def __init__(self, lines: Iterable[str] = ()) -> None:
        facts = {key: int(value) for key, _, value in (line.rpartition(" ") for line in lines) if value.isdecimal()}
        microseconds = facts.get("cpu.stat usage_usec")
        self.nanoseconds = facts.get("cpuacct.usage", None if microseconds is None else microseconds * 1000)
        self.peak_memory = facts.get("memory.peak", facts.get("memory.max_usage_in_bytes"))
        self.oom_kills = facts.get("memory.events oom_kill", facts.get("memory.oom_control oom_kill"))
        self.refused_forks = facts.get("pids.events max")

    def usage_since(self, before: Counters) -> Usage:
        nanoseconds = increase(before.nanoseconds, self.nanoseconds)
        return Usage(None if nanoseconds is None else round(nanoseconds / 1e9, 3), self.peak_memory)


def increase(before: int | None, after: int | None) -> int | None:
    """A counter that has fallen was reset by a restart."""
    return None if before is None or after is None or after < before else after - before


class Space(NamedTuple):
    """One file system, in the terms of statvfs."""

    block_size: int
    blocks: int
    free_blocks: int
    inodes: int
    free_inodes: int

    @property
    def size(self) -> int:
        return self.block_size * self.blocks

    @property
    def is_full(self) -> bool:
        """A file system refuses a large write a little before its last block is used."""
        margin = max(min(self.size // 100, 4 * MIB), 4 * KIB)
        return (self.blocks > 0 and self.block_size * self.free_blocks < margin) or self.inodes > 0 == self.free_inodes


def read_space(output: str) -> dict[str, Space]:
    """The output of SPACE_SCRIPT, by path."""
    rows = (line.split(" ", 5) for line in output.splitlines())
    return {row[5]: Space(*map(int, row[:5])) for row in rows if len(row) == 6 and all(map(str.isdecimal, row[:5]))}
