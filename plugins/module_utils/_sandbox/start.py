# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Prepares a sandbox's workspace, starts its containers, and verifies that the lease keeper runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from .._base import errors
from .._base.files.pack import archive_below, directories
from .._base.workspace import HOME, REPO, WORKSPACE, parts_below
from .._core.engine.engine import Engine, in_parallel
from .._core.ledger import Ledger
from .._core.report.outcome import Outcome
from .._core.resources.labels import LabelKeys
from .._core.resources.objects import Container
from .._core.resources.sandboxes import SandboxContainers
from .._core.stop import stop_containers
from .container import inside
from .container.accounts import file_owner
from .container.container_spec import DOCKER
from .container.kernel_report import SIGNALS_REFUSED, KernelReport
from .network.basics import refuse_proxy_user
from .sandbox_spec import SandboxSpec

_RESTARTED_FOR_DNS = (
    "Cutting the network restarted the sandbox, which ended its background processes and emptied /tmp. "
    "Docker before 26 would otherwise go on forwarding its DNS queries to the host's own name server."
)


class Started(NamedTuple):
    main: Container
    sidecars: list[Container]  # Those of the spec, which the caller still has to wait for.
    user_namespace: bool | None = None


def start_sandbox(engine: Engine, ledger: Ledger, containers: SandboxContainers, spec: SandboxSpec) -> Outcome[Started]:
    """Start the containers that are not running. Each step may be repeated, so a create can finish another's work."""
    keys, main, keeper = ledger.keys, containers.main, containers.keeper
    wanted = containers.with_roles(keys, [each.role or "" for each in spec.sidecars])
    is_whole = main.alive and all(each.state == "running" for each in wanted) and (spec.bridge or not main.networks)
    outcome = Outcome(Started(main, []), changed=not is_whole)
    if not spec.bridge:
        outcome.include(cut_bridge(engine, ledger, containers))
    if outcome.has_errors:
        return outcome
    with outcome.catching():
        running, first_report = (main, None) if main.alive else _start_main(engine, keys, containers, spec)
        report = first_report or inside.ask_kernel(engine, running)
        if objection := report.objection(spec.main, networked=spec.bridge, has_keeper=bool(keeper)):
            raise errors.UnfitHost(f"The engine did not make the sandbox as asked: {objection}")
        if main.resource.never_started and report.can_swap(main.memory):
            outcome.warnings.append("This host cannot limit swap, so the sandbox may swap beyond its memory limit.")
        if report.refuses_signals:
            outcome.warnings.append(SIGNALS_REFUSED)
        if keeper and not main.resource.never_started:  # By now, root may have replaced the main container's shell.
            report = KernelReport(inside.whole_log(engine, keeper))
        outcome.value = Started(running, in_parallel(engine.inspect, wanted), report.has_user_namespace)
        _deliver_files(engine, keys, containers, spec)
        if wanted:
            from .services.readiness import start_sidecars

            outcome.include(start_sidecars(engine, keys, running, outcome.value.sidecars))
    return outcome


def finish_sidecars(
    engine: Engine,
    keys: LabelKeys,
    containers: SandboxContainers,
    sidecars: list[Container],
    spec: SandboxSpec,
    tell: Callable[[str], None] | None = None,
) -> None:
    """Wait until the started sidecars are ready, and then do what needs them."""
    from .network.trust import install_trust
    from .services.readiness import await_sidecars

    await_sidecars(engine, keys, containers.main, sidecars, tell)
    install_trust(engine, keys, containers, spec.proxy)
    for sidecar in (each for each in sidecars if each.labels[keys.role] == DOCKER):
        from .docker.sidecar import verify_sidecar

        verify_sidecar(engine, sidecar, containers.main)


def _start_main(
    engine: Engine, keys: LabelKeys, containers: SandboxContainers, spec: SandboxSpec
) -> tuple[Container, KernelReport | None]:
    """Start the main container. Return it with its first process's report, if that is certain to be up to date."""
    main, is_first_start = containers.main, containers.main.resource.never_started
    advice = f"The image {spec.main.image} needs /bin/sh, and date and sleep in /bin or /usr/bin."
    advice = advice if spec.trusts_images else f"The image {spec.main.image} cannot hold a sandbox."
    first: list[Callable[[], object]] = []
    if is_first_start:
        first.append(partial(_prepare_workspace, engine, main, main.labels[keys.user], bool(spec.allow)))
    if containers.keeper:
        first.append(partial(inside.start_and_await, engine, containers.keeper, "The lease keeper's container", advice))
    in_parallel(lambda work: work(), first)
    started, output = inside.start_and_await(engine, main.resource, "The sandbox's container", advice)
    if is_first_start and not engine.traits.honours_no_copy:  # The image's own /work may have shut the user out.
        engine.put_archive(main.resource, WORKSPACE, [directories(["."], 0, 0)])
    if started.networks and not spec.bridge:
        from .network.cut import disconnect_bridge

        disconnect_bridge(engine, started)
        return started, None
    report = KernelReport(output)
    return started, report if is_first_start and report.is_complete else None


def _deliver_files(engine: Engine, keys: LabelKeys, containers: SandboxContainers, spec: SandboxSpec) -> None:
    for sidecar in (each for each in spec.sidecars if each.files):
        volume = sidecar.volumes[0].path
        for container in containers.with_roles(keys, [sidecar.role or ""]):
            if container.never_started or not container.state:  # One that this task has just made has no state yet.
                engine.put_archive(container, volume, [archive_below(volume, sidecar.files)])


def _prepare_workspace(engine: Engine, container: Container, user: str, has_proxy: bool) -> None:
    owner = file_owner(engine, container.resource, user)
    if has_proxy:
        refuse_proxy_user(user, owner.uid)
    names = ["/".join(parts_below(path, WORKSPACE)) for path in (REPO, HOME)]
    engine.put_archive(container.resource, WORKSPACE, [directories(names, owner.uid, owner.gid)])
    if not engine.stat(container.resource, HOME):
        words = "the engine said that the workspace was made, but it is not there"
        raise errors.VerificationFailed("put-archive", container.name, 200, words)


def cut_bridge(engine: Engine, ledger: Ledger, sandbox: SandboxContainers) -> Outcome[bool]:
    """Disconnect the sandbox from its bridge. Return whether that took a restart.

    Only a stop ends Docker's resolver for a container, and a container that starts with no network gets none.
    """
    main, outcome = sandbox.main, Outcome(False)
    if not main.networks:
        return outcome
    from .network.cut import disconnect_bridge, dns_would_leave
    from .restart import restart_sandbox

    with outcome.catching():
        outcome.value = main.alive and dns_would_leave(engine, ledger, main)
        if outcome.value:  # The stop comes first, so that no failure leaves a sandbox that only looks cut.
            sandbox = sandbox._replace(
                sidecars=[each.resource for each in in_parallel(engine.inspect, sandbox.sidecars)]
            )
            outcome.include(stop_containers(engine, sandbox.to_stop()))
        if not outcome.has_errors:
            disconnect_bridge(engine, main)
        if outcome.value and not outcome.has_errors:
            cut = sandbox._replace(main=main._replace(networks=frozenset()))
            outcome.include(restart_sandbox(engine, ledger.keys, cut, engine.deadline.left()))
            outcome.warnings.append(_RESTARTED_FOR_DNS)
            engine.raise_if_cancelled()
    return outcome
