# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Prepares a sandbox's workspace, starts its containers, and verifies that the lease keeper runs."""

from __future__ import annotations

from contextlib import suppress

from .._container.accounts import account
from .._container.inside import ask_kernel
from .._container.kernel_report import SIGNALS_REFUSED, KernelReport, without_report
from .._container.lease import READY
from .._engine.engine import Engine, in_parallel
from .._errors import PreconditionFailed, Refused, VerificationFailed
from .._files.pack import directories
from .._network.cut import disconnect_bridge
from .._network.proxy import refuse_proxy_user
from .._report.outcome import Outcome
from .._resources.objects import Container
from .._resources.sandboxes import SandboxContainers
from .._resources.workspace import HOME, REPO, WORKSPACE, parts_below
from .._services.readiness import start_sidecars
from .._teardown.ledger import Ledger
from .._teardown.stop import stop_containers
from .._text.capture import OutputCapture
from .._text.display import one_line
from .._units import MIB
from .restart import cut_bridge
from .sandbox_spec import SandboxSpec

_FIRST_POLL = 0.01
_LOG_LAG = 0.3  # A container's last output can reach its log after its exit is known.
_LAST_OUTPUT_READS = 5


def start_sandbox(
    engine: Engine, ledger: Ledger, containers: SandboxContainers, spec: SandboxSpec
) -> Outcome[list[Container]]:
    """Start the containers that are not running. Return the sidecars of `spec`, which the caller still has to wait for.

    Each step may be repeated, so one create can finish what another has begun.
    """
    keys, main = ledger.keys, containers.main
    wanted = containers.with_roles(keys, [each.role or "" for each in spec.sidecars])
    is_whole = main.alive and all(each.state == "running" for each in wanted) and (spec.bridge or not main.networks)
    outcome: Outcome[list[Container]] = Outcome([], changed=not is_whole)
    if not spec.bridge:
        outcome.include(cut_bridge(engine, ledger, containers))
    if outcome.has_errors:
        return outcome
    with outcome.catching():
        report = (None if main.alive else _start_main(engine, main, spec)) or ask_kernel(engine, main.resource)
        if objection := report.objection(spec.main.limits, spec.main.runtime, networked=spec.bridge):
            raise PreconditionFailed(f"The engine did not make the sandbox as asked: {objection}")
        if main.resource.never_started and report.can_swap(main.memory):
            outcome.warnings.append("This host cannot limit swap, so the sandbox may swap beyond its memory limit.")
        if report.refuses_signals:
            outcome.warnings.append(SIGNALS_REFUSED)
        outcome.value = in_parallel(engine.inspect, wanted)
        dead = [each for each in outcome.value if not each.alive]
        # A sidecar that shares a namespace of a dead one has to start again, to join the new namespace.
        stranded = [each for each in outcome.value if each.alive and each.joins & {other.id for other in dead}]
        outcome.include(stop_containers(engine, [each.resource for each in stranded]))
        if not outcome.has_errors:
            start_sidecars(engine, keys, dead + stranded)
    return outcome


def _start_main(engine: Engine, container: Container, spec: SandboxSpec) -> KernelReport | None:
    """Start the main container. Return the lease keeper's report, if that is certain to be up to date."""
    is_first_start = container.resource.never_started
    if is_first_start:
        _prepare_workspace(engine, container, spec)
    engine.start(container.resource)
    started, output = _await_keeper(engine.within(engine.api_timeout), container, spec.main.image)
    if is_first_start and not engine.traits.honours_no_copy:  # The image's own /work may have shut the user out.
        engine.put_archive(container.resource, WORKSPACE, [directories(["."], 0, 0)])
    if started.networks and not spec.bridge:
        disconnect_bridge(engine, started)
        return None
    report = KernelReport(output)
    return report if is_first_start and report.is_complete else None


def _prepare_workspace(engine: Engine, container: Container, spec: SandboxSpec) -> None:
    owner = account(engine, container.resource, spec.main.user)
    if spec.allow:
        refuse_proxy_user(spec.main.user, owner.uid)
    names = ["/".join(parts_below(path, WORKSPACE)) for path in (REPO, HOME)]
    engine.put_archive(container.resource, WORKSPACE, [directories(names, owner.uid, owner.gid)])
    if not engine.stat(container.resource, HOME):
        words = "the engine said that the workspace was made, but it is not there"
        raise VerificationFailed("put-archive", container.name, 200, words)


def _await_keeper(engine: Engine, container: Container, image: str) -> tuple[Container, str]:
    """Wait until the lease keeper logs that it is ready. With an init process, even a broken image starts."""
    wait = _FIRST_POLL
    while True:
        output = _keeper_output(engine, container)
        now = engine.inspect(container.resource)
        if now.state == container.state == "created":
            words = "the engine said that it was started, but it was not"
            raise VerificationFailed("start-container", container.name, 204, words)
        if not now.alive:
            words = _last_output(engine, container)
            raise PreconditionFailed(
                f"The sandbox's container exited at once, with code {now.exit_code}{words and ': ' + words}. "
                f"The image {image} needs /bin/sh, and date and sleep in /bin or /usr/bin."
            )
        if READY in output:
            return now, output
        engine.pause(wait)
        wait = min(2 * wait, 0.5)


def _last_output(engine: Engine, container: Container) -> str:
    for _ in range(_LAST_OUTPUT_READS):
        engine.pause(_LOG_LAG)
        # The whole log is read, as Podman 4's tail scrambles a line that was written in pieces, like a shell's errors.
        output = OutputCapture(MIB)
        with suppress(Refused):
            engine.read_log(container.resource, lambda _, data: output.add(data))  # noqa: B023
        if words := one_line(without_report(output.text()).replace(READY, "")):
            return words
    return ""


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
