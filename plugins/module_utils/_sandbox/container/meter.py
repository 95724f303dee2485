# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads a container's cgroup counters and free space: from this host where it can, and otherwise from inside."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ..._base import units
from ..._base.errors import SandboxError
from ..._core.engine.engine import Engine
from ..._core.resources import objects
from .inside import run_as_keeper
from .kernel_report import FIND_CGROUP
from .lease import KEEPER_PATH

# The files to read for each controller of cgroup v1. Those under "" belong to cgroup v2.
COUNTER_FILES = {
    "": ("cpu.stat", "memory.peak", "memory.current", "memory.stat", "memory.events", "pids.events"),
    "cpuacct": ("cpuacct.usage",),
    "memory": ("memory.max_usage_in_bytes", "memory.usage_in_bytes", "memory.stat", "memory.oom_control"),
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
    disk: int | None = None


def total_usage(parts: Sequence[Usage]) -> Usage:
    """Combine the usage of several commands. One unknown CPU time makes the sum unknown, as it would be too low."""
    seconds = [each.cpu_seconds for each in parts if each.cpu_seconds is not None]
    return Usage(
        round(sum(seconds), 3) if parts and len(seconds) == len(parts) else None,
        max((each.peak_memory for each in parts if each.peak_memory is not None), default=None),
        max((each.disk for each in parts if each.disk is not None), default=None),
    )


class Counters:
    """A cgroup's counters, parsed from lines of the form `FILE [KEY] NUMBER`."""

    def __init__(self, lines: Iterable[str] = ()) -> None:
        facts = {key: int(value) for key, _, value in (line.rpartition(" ") for line in lines) if value.isdecimal()}
        microseconds = facts.get("cpu.stat usage_usec")
        self.nanoseconds = facts.get("cpuacct.usage", None if microseconds is None else microseconds * 1000)
        self.peak_memory = facts.get("memory.peak", facts.get("memory.max_usage_in_bytes"))
        used = facts.get("memory.current", facts.get("memory.usage_in_bytes"))
        self.memory = used and max(used - facts.get("memory.stat inactive_file", 0), 0)  # As `docker stats` counts.
        self.oom_kills = facts.get("memory.events oom_kill", facts.get("memory.oom_control oom_kill"))
        self.refused_forks = facts.get("pids.events max")

    def usage_since(self, before: Counters) -> Usage:
        nanoseconds = increase(before.nanoseconds, self.nanoseconds)
        return Usage(None if nanoseconds is None else round(nanoseconds / 1e9, 3), self.peak_memory)


def increase(before: int | None, after: int | None) -> int | None:
    """Return a counter's increase, or None if it is unknown or a restart has reset the counter."""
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
        """Whether it is out of inodes or nearly out of blocks. A large write fails before the last block is used."""
        margin = max(min(self.size // 100, 4 * units.MIB), 4 * units.KIB)
        return (self.blocks > 0 and self.block_size * self.free_blocks < margin) or self.inodes > 0 == self.free_inodes


def read_space(output: str) -> dict[str, Space]:
    """Parse the output of SPACE_SCRIPT into the space at each path."""
    rows = (line.split(" ", 5) for line in output.splitlines())
    return {row[5]: Space(*map(int, row[:5])) for row in rows if len(row) == 6 and all(map(str.isdecimal, row[:5]))}


_TIME_INSIDE = 20.0  # A slow engine needs several seconds for an exec, and the watch on the disk may be making one too.


def counters_from_host(main: objects.Container | objects.Resource) -> Counters:
    lines = []
    for controller, directory in _cgroups(main.id).items():
        for name in COUNTER_FILES[controller]:
            lines += [f"{name} {line}" for line in _lines(f"{directory}/{name}")]
    return Counters(lines)


def read_counters(engine: Engine, main: objects.Container) -> Counters:
    """Return the counters. One that cannot be read is None, and is not an error."""
    if _cgroups(main.id):
        return counters_from_host(main)
    return Counters(_ask_inside(engine.next_phase(_TIME_INSIDE), main, COUNTERS_SCRIPT).splitlines())


def free_space(
    engine: Engine, main: objects.Container, paths: Sequence[str], seconds: float = _TIME_INSIDE
) -> dict[str, Space]:
    """Return the space at each path. The host is asked first, as an engine with a full disk may start nothing."""
    return free_space_from_host(main, paths) or read_space(
        _ask_inside(engine.next_phase(seconds), main, SPACE_SCRIPT, *paths)
    )


def free_space_from_host(main: objects.Container, paths: Sequence[str]) -> dict[str, Space]:
    for pid in process_ids(main)[:1]:
        with suppress(OSError):
            return {path: space_at(f"/proc/{pid}/root{path}") for path in paths}
    return {}


def space_at(path: str) -> Space:
    seen = os.statvfs(path)
    return Space(seen.f_frsize, seen.f_blocks, seen.f_bavail, seen.f_files, seen.f_ffree)


def process_ids(container: objects.Container) -> list[int]:
    """Return the container's processes as this host numbers them, or none if it runs on another machine."""
    directories = list(_cgroups(container.id).values())
    groups = (group for directory in directories[:1] for group, _, _ in os.walk(directory))
    return sorted(int(pid) for group in groups for pid in _lines(f"{group}/cgroup.procs"))


def with_layer(container: objects.Container) -> objects.Container:
    """Docker's containerd store does not tell where a container's layer is. The kernel does, if this is its host."""
    for pid in process_ids(container)[:1] if not container.layer else []:
        for line in _lines(f"/proc/{pid}/mounts"):
            if upper := re.match(r"\S+ / overlay \S*\bupperdir=(/[^,\\ ]+)[, ]", line):
                return container._replace(layer=upper[1])
    return container


def _ask_inside(engine: Engine, main: objects.Container, script: str, *arguments: str) -> str:
    try:
        return run_as_keeper(engine, main, script, *arguments)
    except SandboxError:
        return ""


@cache
def _cgroups(container_id: str) -> dict[str, str]:
    """Return the container's cgroup directory for each controller, or {} if it is not on this host."""
    # The engine's pids may be those of another namespace, so every process is searched for the container's id.
    # The pattern excludes Podman's conmon, whose cgroup has the same id in its name.
    # crun puts the processes in a group below. Any other there is one that an inner engine has made.
    own = re.compile(rf"[^:]*:([^:]*):(.*?/(docker[-:]|libpod-)?{re.escape(container_id)}(\.scope)?(/container)?)(/|$)")
    for pid in sorted((int(name) for name in os.listdir("/proc") if name.isdecimal()), reverse=True):
        found = {}
        for line in _lines(f"/proc/{pid}/cgroup"):
            if match := own.match(line):
                controllers, path = match[1], match[2]
                for controller in COUNTER_FILES.keys() & controllers.split(","):
                    if os.path.exists(f"/sys/fs/cgroup/{controller}{path}/cgroup.procs"):
                        found[controller] = f"/sys/fs/cgroup/{controller}{path}"
        if found:
            return found
    return {}


def _lines(path: str) -> list[str]:
    try:
        with open(path, errors="replace") as file:
            return file.read().splitlines()
    except OSError:  # A process or a cgroup can go at any moment.
        return []


def limits_hit(container: objects.Container, before: Counters, after: Counters) -> list[str]:
    found = [out_of_memory(container)] if increase(before.oom_kills, after.oom_kills) else []
    if increase(before.refused_forks, after.refused_forks):
        found.append(f"The sandbox reached its limit of {container.pids} processes and threads. Raise pids.")
    return found


def out_of_memory(container: objects.Container) -> str:
    limit = f" (the limit is {units.format_size(container.memory)})" if container.memory else ""
    return f"A process was killed because the sandbox ran out of memory{limit}. Raise memory."
