# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Tells which of a job's sidecars have died, and reads the output of its services."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..._base import errors
from ..._base.text.terminal import Hidden, last_lines
from ..._core.engine.engine import Engine, in_parallel
from ..._core.resources.labels import LabelKeys
from ..._core.resources.listing import list_labelled
from ..._core.resources.objects import CONTAINER, KILLED, Container, Resource
from ..._core.resources.sandboxes import SandboxContainers
from ..container.container_spec import DOCKER, ContainerSpec, service_name
from ..container.meter import counters_from_host, read_counters

_TIME_TO_LIST = 5.0
_LINES_KEPT = 40
_INNER_KILL = "ran out of memory during the job, so a process of it or of a container was killed. Raise memory"


class DeadSidecar(NamedTuple):
    has_failed: bool  # False for an exit with code 0.
    is_out_of_memory: bool
    sentence: str
    quote: errors.Quote


def dead_sidecars(
    engine: Engine, keys: LabelKeys, sidecars: list[Resource], hidden: Hidden, stopped_by_us: Collection[str]
) -> dict[str, DeadSidecar]:
    """Return, by role, the sidecars that have ended by themselves or lost a process to their memory limit."""
    found = {}
    for sidecar in in_parallel(engine.inspect, sidecars):
        role, kills = sidecar.labels[keys.role], _memory_kills(engine, keys, sidecar)
        ending = "" if sidecar.alive else f", with code {sidecar.exit_code}"
        if is_out_of_memory := bool(kills):
            what = _INNER_KILL if role == DOCKER else f"ran out of memory during the job{ending}"
        elif kills is None:
            what = "could not be asked whether it has run out of memory, perhaps for lack of pids"
        elif sidecar.alive or (sidecar.id in stopped_by_us and sidecar.exit_code == KILLED):
            continue
        else:
            what = f"died during the job{ending}"
        from .readiness import sidecar_report

        report = sidecar_report(engine, keys, sidecar, what, hidden)
        found[role] = DeadSidecar(kills != 0 or sidecar.exit_code != 0, is_out_of_memory, *report)
    return found


def _memory_kills(engine: Engine, keys: LabelKeys, sidecar: Container) -> int | None:
    """Return None if that has to be known and is not. A kill in an inner container leaves no other trace."""
    if sidecar.out_of_memory or not sidecar.alive:
        return int(sidecar.out_of_memory)
    if sidecar.labels[keys.role] == DOCKER:
        return read_counters(engine, sidecar).oom_kills
    return counters_from_host(sidecar).oom_kills or 0


class SidecarMonitor:
    """Keeps track of which sidecars of a job have died."""

    def __init__(self, keys: LabelKeys, specs: Sequence[ContainerSpec], hidden: Hidden) -> None:
        self.dead: dict[str, DeadSidecar] = {}  # By role.
        self._keys = keys
        self._hidden = hidden
        self._needed = {each.role for each in specs if service_name(each.role) and not each.allow_failure}
        self._needed |= {each.role for each in specs if each.role == DOCKER}
        self._ended_before_stop: set[str] = set()

    @property
    def has_lost_a_needed_service(self) -> bool:
        return any(dead.has_failed and role in self._needed for role, dead in self.dead.items())

    def look(self, engine: Engine, sandbox: SandboxContainers, *, after_stop: bool) -> None:
        failed = {role for role, dead in self.dead.items() if dead.has_failed}
        sidecars = [each for each in sandbox.sidecars if each.labels[self._keys.role] not in failed]
        stopped_by_us = {each.id for each in sidecars if after_stop} - self._ended_before_stop
        self.dead.update(dead_sidecars(engine, self._keys, sidecars, self._hidden, stopped_by_us))

    def look_before_stop(self, engine: Engine, sandbox: SandboxContainers) -> None:
        """Note which sidecars have ended, since after a stop one that was killed earlier looks like the rest.

        The listing delays the stop, so it gets little time, and is made only if the job needs a service.
        """
        for sidecar in sandbox.with_roles(self._keys, [DOCKER]):  # The stop takes its counters away.
            if counters_from_host(sidecar).oom_kills:
                self.dead[DOCKER] = DeadSidecar(
                    True, True, f"The inner engine {_INNER_KILL}.", errors.Quote(DOCKER, [])
                )
        if self._needed:
            labels = self._keys.identity_labels(sandbox.main.labels[self._keys.id])
            listed = list_labelled(engine.next_phase(_TIME_TO_LIST), CONTAINER, labels)
            running = {each.id for each in listed if each.state == "running"}
            self._ended_before_stop = {each.id for each in sandbox.sidecars} - running


@dataclass
class ServiceOutput:
    name: str
    output: str


def service_output(engine: Engine, keys: LabelKeys, service: Resource, hidden: Hidden) -> ServiceOutput:
    """Return the end of a service's output, as a terminal would show it."""
    try:
        output = "\n".join(last_lines(engine.logs(service), _LINES_KEPT, *hidden))
    except errors.EngineError as error:
        output = f"[It could not be read: {error}]"
    return ServiceOutput(service_name(service.labels[keys.role]) or "", output)
