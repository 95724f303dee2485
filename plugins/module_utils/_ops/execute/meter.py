# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads a sandbox's counters: on this host if its cgroup is here, which costs no call, and otherwise inside it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from ..._engine.engine import Engine
from ..._model.counters import COUNTER_FILES, COUNTERS_SCRIPT, SPACE_SCRIPT, Counters, Space, read_space
from ..._model.errors import SandboxError
from ..._model.resources import Container
from ..common.kernel import run_as_keeper

_TIME_INSIDE = 5.0


def counters_from_host(main: Container) -> Counters:
    lines = []
    for controller, directory in _cgroups(main.id).items():
        for name in COUNTER_FILES[controller]:
            lines += [f"{name} {line}" for line in _lines(f"{directory}/{name}")]
    return Counters(lines)


def read_counters(engine: Engine, main: Container) -> Counters:
    """What cannot be read is unknown. That fails nothing."""
    if _cgroups(main.id):
        return counters_from_host(main)
    return Counters(_ask_inside(engine, main, COUNTERS_SCRIPT).splitlines())


def free_space(engine: Engine, main: Container, paths: Sequence[str]) -> dict[str, Space]:
    """The host is asked first, since an engine whose disk is full may not start anything."""
    for directory in _cgroups(main.id).values():
        for pid in _lines(f"{directory}/cgroup.procs")[:1]:
            with suppress(OSError):
                seen = {path: os.statvfs(f"/proc/{pid}/root{path}") for path in paths}
                return {
                    path: Space(each.f_frsize, each.f_blocks, each.f_bavail, each.f_files, each.f_ffree)
                    for path, each in seen.items()
                }
    return read_space(_ask_inside(engine, main, SPACE_SCRIPT, *paths))


def _ask_inside(engine: Engine, main: Container, script: str, *arguments: str) -> str:
    try:
        return run_as_keeper(engine.next_phase(_TIME_INSIDE), main.resource, script, *arguments)
    except SandboxError:
        return ""


@cache
def _cgroups(container_id: str) -> dict[str, str]:
    """Its directory for each controller. The engine's own pids are no guide, as it may have its own namespace."""
    # Podman's conmon has a cgroup with the same id in its name.
    own = re.compile(rf"/(docker[-:]|libpod-)?{re.escape(container_id)}(\.scope)?(/|$)")
    for pid in sorted((int(name) for name in os.listdir("/proc") if name.isdecimal()), reverse=True):
        found = {}
        for line in _lines(f"/proc/{pid}/cgroup"):
            if own.search(line):
                _, controllers, path = line.split(":", 2)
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
