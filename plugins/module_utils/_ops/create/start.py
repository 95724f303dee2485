# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Brings a sandbox's containers up: the workspace, the start, and the proof that the lease is being kept."""

from __future__ import annotations

from contextlib import suppress

from ..._engine.engine import Engine
from ..._files.pack import directories
from ..._model.counters import SPACE_SCRIPT, read_space
from ..._model.disk import quota_objection
from ..._model.errors import PreconditionFailed, Refused, VerificationFailed
from ..._model.kernel import KernelReport, without_report
from ..._model.lease import READY
from ..._model.resources import Container
from ..._model.spec import SandboxSpec
from ..._model.units import MIB
from ..._model.workspace import HOME, REPO, WORKSPACE, parts_below
from ..._text.capture import OutputCapture
from ..._text.display import one_line
from ..common import lifecycle
from ..common.kernel import ask_kernel, run_as_keeper
from ..common.users import account

_FIRST_POLL = 0.01
_LOG_LAG = 0.3  # A container's last words can reach its log after its exit is known.
_LAST_WORDS_READS = 5


def start_main(engine: Engine, container: Container, spec: SandboxSpec) -> KernelReport:
    """Each step may be repeated, so one create can finish what another has begun."""
    if not spec.bridge:
        lifecycle.cut_network(engine, container)
    report = None if container.alive else _start(engine, container, spec)
    report = report or ask_kernel(engine, container.resource)
    objection = report.objection(spec.main.limits, spec.main.runtime, networked=spec.bridge)
    if spec.disk and not objection:
        volumes = [each.path for each in container.mounts if each.type == "volume"]
        spaces = read_space(run_as_keeper(engine, container.resource, SPACE_SCRIPT, *volumes))
        objection = quota_objection(spec.disk, spaces)
    if objection:
        raise PreconditionFailed(f"The engine did not make the sandbox as asked: {objection}")
    return report


def _start(engine: Engine, container: Container, spec: SandboxSpec) -> KernelReport | None:
    """Returns the keeper's report, if it is certain to describe the container as it is now."""
    is_first_start = container.resource.never_started
    if is_first_start:
        _prepare_workspace(engine, container, spec)
    engine.start(container.resource)
    started, output = _await_keeper(engine.within(engine.api_timeout), container, spec.main.image)
    if is_first_start and not engine.traits.honours_no_copy:  # The image's own /work may have shut the user out.
        engine.put_archive(container.resource, WORKSPACE, [directories(["."], 0, 0)])
    if started.networks and not spec.bridge:
        lifecycle.cut_network(engine, started)
        return None
    report = KernelReport(output)
    return report if is_first_start and report.is_complete else None


def _prepare_workspace(engine: Engine, container: Container, spec: SandboxSpec) -> None:
    owner = account(engine, container.resource, spec.main.user, has_proxy=bool(spec.allow))
    names = ["/".join(parts_below(path, WORKSPACE)) for path in (REPO, HOME)]
    engine.put_archive(container.resource, WORKSPACE, [directories(names, owner.uid, owner.gid)])
    if not engine.stat(container.resource, HOME):
        words = "the engine said that the workspace was made, but it is not there"
        raise VerificationFailed("put-archive", container.name, 200, words)


def _await_keeper(engine: Engine, container: Container, image: str) -> tuple[Container, str]:
    """With an init process a start succeeds whatever the image lacks, so only the keeper's own word counts."""
    wait = _FIRST_POLL
    while True:
        output = _keeper_output(engine, container)
        now = engine.inspect(container.resource)
        if now.state == container.state == "created":
            words = "the engine said that it was started, but it was not"
            raise VerificationFailed("start-container", container.name, 204, words)
        if not now.alive:
            words = _last_words(engine, container)
            raise PreconditionFailed(
                f"The sandbox's container exited at once, with code {now.exit_code}{words and ': ' + words}. "
                f"The image {image} needs /bin/sh, and date and sleep in /bin or /usr/bin."
            )
        if READY in output:
            return now, output
        engine.pause(wait)
        wait = min(2 * wait, 0.5)


def _last_words(engine: Engine, container: Container) -> str:
    for _ in range(_LAST_WORDS_READS):
        engine.pause(_LOG_LAG)
        if words := one_line(without_report(_whole_log(engine, container)).replace(READY, "")):
            return words
    return ""


def _whole_log(engine: Engine, container: Container) -> str:
    """Asked for a log's tail, Podman 4 scrambles a line that was written in pieces, as a shell's errors are."""
    output = OutputCapture(MIB)
    with suppress(Refused):
        engine.read_log(container.resource, lambda _, data: output.add(data))
    return output.text()


def _keeper_output(engine: Engine, container: Container) -> str:
    for _ in range(2):  # Podman 4 can fail to read the end of a log while it grows.
        with suppress(Refused):
            return engine.logs(container.resource)
        engine.pause(_LOG_LAG)
    try:
        return engine.logs(container.resource)
    except Refused:
        if engine.inspect(container.resource).alive:
            raise
        return ""
