# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs one command that prepares a job, such as its setup or its clone, in a new sandbox."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar

from .._base import errors
from .._core.engine.engine import Engine, in_parallel
from .._core.ledger import Ledger
from .._core.report.outcome import Outcome
from .._core.resources.objects import Image
from .._core.resources.sandboxes import SandboxContainers
from .._sandbox.container.container_spec import WORKSPACE_VOLUME, ContainerSpec
from .._sandbox.instance import Instance
from .._sandbox.network.egress import egress_notes, read_egress
from .._sandbox.provision import create_new_sandbox
from .._sandbox.sandbox_spec import SandboxSpec
from .._sandbox.start import finish_sidecars
from .._sandbox.step.command import Command, ExecResult
from .._sandbox.step.execute import run_only_command
from .._sandbox.step.output import quote_output

T = TypeVar("T")


def preparation_sandbox(engine: Engine, job: SandboxSpec, purpose: str, main: ContainerSpec) -> SandboxSpec:
    """Return a sandbox around `main` that has the job's labels, proxy settings and disk limit, and no network yet."""
    name, ttl = f"{job.name[:48]}-{purpose}-{os.urandom(4).hex()}", engine.deadline.left() + 2 * engine.api_timeout
    bare = main._replace(env={}, volumes=(WORKSPACE_VOLUME,))
    return SandboxSpec(name, ttl, job.pull, False, job.labels, (bare,), job.proxy, job.disk)


def run_preparation(
    engine: Engine,
    ledger: Ledger,
    spec: SandboxSpec,
    images: dict[str, Image],
    command: Command,
    explain: Callable[[Outcome[ExecResult], list[errors.Quote]], None],
    take_result: Callable[[SandboxContainers], T],
    outcome: Outcome[Any],
    workspace: str | None = None,
) -> T | None:
    """Make the sandbox and run the command. If that passes, remove it after `take_result`, and return its value.

    After a failure, `explain` words it around the quoted output, and the ledger removes the sandbox.
    """
    instance = Instance(ledger.keys, spec.name)
    containers = create_new_sandbox(engine, ledger, instance, spec, images, None, outcome, workspace).containers
    if not containers:
        return None
    finish_sidecars(engine, ledger.keys, containers, in_parallel(engine.inspect, containers.sidecars), spec)
    ran = run_only_command(engine, ledger, containers, command._replace(timeout=engine.deadline.left()))
    if ran.failed:
        explain(ran, quote_output(ran.value.ends, command.known_secrets))
    outcome.include(ran)
    if ran.failed and ran.value.out_of_memory:
        outcome.attribute_to(errors.OutOfMemory())
    if ran.failed and not (ran.is_cut_short or ran.engine_silent):
        outcome.problems += egress_notes(outcome.include(read_egress(engine.next_phase(), ledger.keys, containers)))
    result = None if outcome.has_errors else take_result(containers)
    if not outcome.has_errors:
        ledger.undo(instance, engine.deadline.left() + engine.api_timeout)
    return result
