# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of sandbox_create: makes, starts or replaces a sandbox to match its spec, and rolls back on a failure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._base.errors import OutOfDisk, PreconditionFailed, VerificationFailed
from .._base.workspace import WORKSPACE
from .._core.engine.deadline import Deadline
from .._core.engine.engine import Engine
from .._core.ledger import Ledger, LedgerEntry, Running
from .._core.report.message import describe_all
from .._core.report.outcome import Outcome
from .._core.resources import objects
from .._core.resources.labels import LabelKeys, workspace_name
from .._core.resources.listing import containers_of, list_resources
from .._core.resources.sandboxes import Sandbox, SandboxContainers
from .._core.sweep import TeardownResult, teardown
from .._core.teardown.scope import ResourceScope
from . import compare
from .configs import make_blueprint, with_default_cpus
from .describe import SandboxInfo, describe_sandboxes
from .disk.space import disk_enforcement
from .disk.watch import DiskWatch
from .images.derived_images import Prepared, prepared_name
from .images.pull import present_image
from .instance import WAIT_FOR_RIVAL, Instance
from .provision import obtain_images, provision, require_fit_engine
from .sandbox_spec import SandboxSpec
from .start import finish_sidecars, start_sandbox


@dataclass
class CreateResult:
    sandbox: SandboxInfo | None = None
    disk_enforcement: str | None = None
    user_namespace: bool | None = None
    setup: Prepared | None = None


# Finds or makes the image that `setup` asks for. It gets the sandbox's images by name.
Prepare = Callable[[dict[str, objects.Image]], Outcome[Prepared]]


def create(
    engine: Engine,
    ledger: Ledger,
    spec: SandboxSpec,
    prepare: Prepare | None,
    *,
    recreate: bool = False,
    check_mode: bool = False,
) -> Outcome[CreateResult]:
    creator = SandboxCreator(engine, ledger, with_default_cpus(engine, spec), prepare, recreate)
    with creator.outcome.catching():
        if check_mode:
            creator.predict()
        else:
            creator.converge()
    return creator.outcome


class SandboxCreator:
    """Runs one create. The ledger undoes what it makes or starts, unless the sandbox is finally seen running."""

    def __init__(
        self, engine: Engine, ledger: Ledger, spec: SandboxSpec, prepare: Prepare | None, recreate: bool
    ) -> None:
        self.outcome = Outcome(CreateResult())
        self._engine = engine
        self._ledger = ledger
        self._keys = ledger.keys
        self._spec = spec
        self._prepare = prepare
        self._recreate = recreate
        self._instance = Instance(ledger.keys, spec.name)
        self._images: dict[str, objects.Image] = {}

    def predict(self) -> None:
        engine, spec, outcome = self._engine, self._spec, self.outcome
        sandbox, existing = find_existing(engine, self._keys, spec)
        require_fit_engine(engine, spec)
        images = {name: present_image(engine, name, spec.pull) for name in spec.image_names}
        plan = compare.plan_create(spec, self._keys, existing, images, self._recreate)
        if plan.new_containers:
            workspace_to_reuse(spec, sandbox, existing)
        outcome.diff, outcome.changed = plan.diff(), bool(plan.changes)
        outcome.confirm()
        outcome.value.sandbox = next(iter(describe_sandboxes(engine, self._keys, spec.name)), None)

    def converge(self) -> None:
        engine, spec, outcome = self._engine, self._spec, self.outcome
        sandbox, existing = find_existing(engine, self._keys, spec)
        self._images = obtain_images(engine, self._ledger, self._instance, spec, outcome)
        plan = compare.plan_create(spec, self._keys, existing, self._images, self._recreate)
        outcome.diff = plan.diff()
        if existing is None or plan.new_containers:
            self._replace(sandbox, existing)
        else:
            self._reuse(existing)

    def _find_rival(self) -> SandboxContainers | None:
        _, rival = find_existing(self._engine, self._keys, self._spec)
        if rival:
            compare.plan_create(self._spec, self._keys, rival, self._images, recreate=False)
        return rival

    def _replace(self, sandbox: Sandbox, old: SandboxContainers | None) -> None:
        engine, outcome = self._engine, self.outcome
        workspace = workspace_to_reuse(self._spec, sandbox, old)
        outcome.value.setup = outcome.include(self._prepare(self._images)) if self._prepare else None
        if outcome.has_errors:
            return
        prepared = outcome.value.setup.found if outcome.value.setup else None
        draw = partial(
            make_blueprint, engine, self._ledger, self._instance, self._spec, self._images, prepared, outcome
        )
        if old:
            user = draw().spec.main.user  # If no image can be derived, the old containers must stay.
            if self._has_failed(remove_old_containers(engine, sandbox, old)):
                return
            if old.main.labels.get(self._keys.user) != user:
                outcome.warnings.append(
                    "The sandbox's user has changed, but the files in its workspace keep their owner."
                )
        containers = provision(engine, self._ledger, self._instance, draw, workspace, self._find_rival)
        outcome.changed |= bool(self._instance.created)
        self._start(containers)
        if self._instance.lost_name_race and not outcome.has_errors:
            self._ledger.undo(self._instance)  # These resources were made for our container, which lost.
        self._keep_if_running(containers, self._instance)

    def _reuse(self, existing: SandboxContainers) -> None:
        if digest := self._spec.setup_digest:
            self.outcome.value.setup = Prepared(prepared_name(self._spec.main.image, digest), reused=True)
        if not self._spec.allow:
            from .network.cut import remove_proxy

            cut = remove_proxy(self._engine, self._keys, existing)
            if self._has_failed(cut):
                return
            existing = cut.value
        started = Running(existing.to_stop())
        if existing.main.state == "exited":
            self._ledger.add(started)
        self._start(existing)
        # A rival may be starting this container too, so it is stopped only after a failure that the rival would share.
        is_refused = self.outcome.has_error(PreconditionFailed) and not existing.main.alive
        has_hung_ready_command = self._engine.abandoned("start-exec") & {each.name for each in existing.sidecars}
        if is_refused or has_hung_ready_command or self.outcome.has_error(OutOfDisk):
            self._ledger.add(started)
        self._keep_if_running(existing, started)

    def _has_failed(self, removal: Outcome[Any]) -> bool:
        """Add a removal to the outcome and return whether it failed. A failed one is the create's closing check."""
        (self.outcome.conclude if removal.has_errors else self.outcome.include)(removal)
        return removal.has_errors

    def _start(self, containers: SandboxContainers) -> None:
        started = self.outcome.include(start_sandbox(self._engine, self._ledger, containers, self._spec))
        _, sidecars, self.outcome.value.user_namespace = started
        if sidecars and not self.outcome.has_errors:
            with self.outcome.catching(), DiskWatch(self._engine, self._ledger, containers).running() as disk:
                finish_sidecars(self._engine.guarded_by(disk.check), self._keys, containers, sidecars, self._spec)

    def _keep_if_running(self, containers: SandboxContainers, entry: LedgerEntry) -> None:
        if self.outcome.has_errors:
            return
        engine, keys, main = self._engine.next_phase(), self._keys, containers.main
        self.outcome.value.disk_enforcement = disk_enforcement(engine, keys, main)
        for sandbox in describe_sandboxes(engine, keys, self._spec.name):
            mains = [each.id for each in sandbox.containers if not keys.has_role(each.labels)]
            if sandbox.state == "running" and mains == [main.id]:
                self.outcome.value.sandbox = sandbox
                self.outcome.confirm()
                self._ledger.keep(entry)
                return
        words = "the final check does not show it running as the only main container"
        raise VerificationFailed("start-container", main.name, 204, words)


def find_existing(engine: Engine, keys: LabelKeys, spec: SandboxSpec) -> tuple[Sandbox, SandboxContainers | None]:
    """Return the sandbox's resources and its containers. Wait briefly if a rival is still creating sidecars."""
    deadline = Deadline(min(WAIT_FOR_RIVAL, engine.api_timeout))
    while True:
        sandbox = Sandbox(keys, spec.name, list_resources(engine, keys.identity_labels(spec.name)).require_complete())
        existing = containers_of(engine, sandbox)
        never_started = any(each.never_started for each in sandbox.main_containers())
        if not (existing and never_started and compare.missing_sidecars(spec, keys, existing)) or deadline.passed():
            return sandbox, existing
        engine.pause(0.1)


def remove_old_containers(engine: Engine, sandbox: Sandbox, old: SandboxContainers) -> Outcome[TeardownResult]:
    """Remove the containers, and the network and the volumes that were made with them. The workspace stays."""
    keys = sandbox.keys
    made_with_them = [
        each
        for each in sandbox.resources
        if (each.kind == objects.NETWORK or keys.has_role(each.labels))
        and each.labels.get(keys.instance) == old.main.labels.get(keys.instance, "")
    ]
    doomed = [old.main.resource, *old.sidecars, *made_with_them]
    removal = teardown(engine, ResourceScope(keys, keys.identity_labels(sandbox.name), doomed))
    if removal.failed:
        removal.problems.append("The old container could not be replaced.")
    return removal


def workspace_to_reuse(spec: SandboxSpec, sandbox: Sandbox, old: SandboxContainers | None) -> str | None:
    """Return the name of the sandbox's workspace volume, if it has one. Raise if that cannot be reused."""
    volumes = {each.name: each for each in sandbox.of_kind(objects.VOLUME) if not sandbox.keys.has_role(each.labels)}
    if old:
        names = [mount.name for mount in old.main.mounts if mount.path == WORKSPACE and mount.name in volumes]
        if not names:
            raise PreconditionFailed(
                f"Sandbox {spec.name} has no labelled volume on {WORKSPACE} to keep. To start afresh, destroy it first."
            )
    else:
        usual = workspace_name(sandbox.keys, spec.name)
        names = [usual] if usual in volumes else list(volumes)
        if len(names) > 1:
            candidates = describe_all(list(volumes.values()))
            raise PreconditionFailed(f"It is not clear which of these is the workspace of {spec.name}: {candidates}.")
    if not names:
        return None
    compare.require_same_quota(spec, sandbox.keys, volumes[names[0]].labels)
    return names[0]
