# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Brings whatever the engine has under a sandbox's name to what its spec describes, running."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..._engine.deadline import Deadline
from ..._engine.engine import Engine
from ..._engine.podman import is_name_conflict
from ..._model.difference import helper_settings, missing_helpers, plan_create
from ..._model.disk import with_image_volumes
from ..._model.errors import PreconditionFailed, Refused
from ..._model.kernel import SIGNALS_REFUSED
from ..._model.labels import OWN_WORKDIR_LABEL, USER_IDS_LABEL, LabelKeys
from ..._model.message import describe_all
from ..._model.outcome import Outcome
from ..._model.proxy import refuse_proxy_user
from ..._model.resources import NETWORK, Image, Resource
from ..._model.sandbox import Sandbox, SandboxContainers
from ..._model.scope import ResourceScope
from ..._model.services import completed, refuse_shared_ports, service_name
from ..._model.spec import DEFAULT_CPUS, ContainerSpec, SandboxSpec
from ..common import lifecycle
from ..common.helpers import await_helpers, start_helpers
from ..common.inventory import containers_of, list_resources
from ..common.parallel import in_parallel
from ..common.watchdog import watchdog
from ..helper.egress import cut_egress
from ..teardown.sweep import teardown
from .derive import Derivation
from .image import present_image, pull_policy, pulled_image
from .provision import Images, Provisioner
from .rollback import WAIT_FOR_RIVAL, CreateRollback
from .start import start_main
from .workspace import workspace_to_reuse


class _PartFailed(Exception):
    """Its failure is in the outcome already."""


class Convergence:
    """One attempt. The caller runs `rollback` on a failure.

    With `must_be_new`, a name that is in use is refused. Without `awaits_helpers`, the caller has to wait for them.
    """

    def __init__(
        self,
        engine: Engine,
        keys: LabelKeys,
        spec: SandboxSpec,
        *,
        recreate: bool = False,
        must_be_new: bool = False,
        awaits_helpers: bool = True,
    ) -> None:
        self.rollback = CreateRollback(engine, keys, spec.name)
        self._engine = engine
        self._keys = keys
        self._spec = spec
        self._recreate = recreate
        self._must_be_new = must_be_new
        self._awaits_helpers = awaits_helpers
        self._outcome: Outcome[SandboxContainers | None] = Outcome(None)

    def predict(self) -> Outcome[None]:
        outcome = Outcome(None)
        with outcome.catching(verified_by=PreconditionFailed):
            sandbox, existing = self._find_existing()
            images = {
                each.image: present_image(self._engine, each.image, self._spec.pull) for each in self._spec.containers
            }
            plan = plan_create(self._spec, self._keys, existing, images, self._recreate)
            if plan.new_containers:
                workspace_to_reuse(self._spec, sandbox, existing)
            outcome.diff, outcome.changed, outcome.verified = plan.diff(), bool(plan.changes), True
        return outcome

    def run(self) -> Outcome[SandboxContainers | None]:
        """The value is None after a failure. A success is not yet verified: that is the caller's closing look."""
        outcome = self._outcome
        with outcome.catching(verified_by=PreconditionFailed), suppress(_PartFailed):
            outcome.value = self._converge()
        outcome.changed |= bool(self.rollback.created)
        return outcome

    def _converge(self) -> SandboxContainers:
        sandbox, existing = self._find_existing()
        images = {
            name: self._obtain_image(name) for name in dict.fromkeys(each.image for each in self._spec.containers)
        }
        plan = plan_create(self._spec, self._keys, existing, images, self._recreate)
        self._outcome.diff = plan.diff()
        if existing is None or plan.new_containers:
            workspace = workspace_to_reuse(self._spec, sandbox, existing)
            refuse_shared_ports(self._spec.containers[1:], images)
            base = images[self._spec.main.image]
            made_from = Images(base, self._derive(self._spec.main, base), helper_settings(self._spec, images))
            helpers = [self._completed(each, images[each.image]) for each in self._spec.containers[1:]]
            self._remove_old(sandbox, existing)
            main = with_image_volumes(self._spec.main, base) if self._spec.disk else self._spec.main
            whole = self._spec._replace(containers=(main, *helpers))
            return self._start(self._create_or_adopt(whole, made_from, images, workspace))
        if not self._spec.allow:
            cut = cut_egress(self._engine, self._keys, existing)
            self._include(cut)
            existing = cut.value
        if existing.main.state != "exited":
            try:
                return self._start(existing)
            except PreconditionFailed:  # Only then: a rival create may be starting it too, and would be as refused.
                self.rollback.restarted = [] if existing.main.alive else existing.to_stop()
                raise
        self.rollback.restarted = stopped = existing.to_stop()
        # The caller's watchdog was forked before it could know of these containers.
        with watchdog(self._engine, lambda: lifecycle.stop(self._engine, stopped)):
            return self._start(existing)

    def _find_existing(self) -> tuple[Sandbox, SandboxContainers | None]:
        engine, name = self._engine, self._spec.name
        engine.connect()
        if any(each.limits.cpus is None for each in self._spec.containers):
            self._spec = self._spec.with_default_cpus(min(DEFAULT_CPUS, engine.cpu_count()))
        patience, labels = Deadline(min(WAIT_FOR_RIVAL, engine.api_timeout)), self._keys.identity_labels(name)
        while True:
            sandbox = Sandbox(self._keys, name, list_resources(engine, labels).require_complete())
            self._refuse_unless_new(sandbox.resources)
            existing = containers_of(engine, sandbox)
            if not (existing and self._is_being_made(sandbox, existing)) or patience.passed():
                return sandbox, existing
            engine.pause(0.1)

    def _is_being_made(self, sandbox: Sandbox, existing: SandboxContainers) -> bool:
        """By a rival create, which makes all the helpers before it starts anything."""
        never_started = any(each.never_started for each in sandbox.main_containers())
        return never_started and bool(missing_helpers(self._spec, self._keys, existing))

    def _refuse_unless_new(self, resources: list[Resource]) -> None:
        others = [each for each in resources if not self.rollback.scope.owns(each)]
        if self._must_be_new and others:
            raise PreconditionFailed(
                f"Sandbox {self._spec.name} already exists: {describe_all(others)}. Choose another name."
            )

    def _obtain_image(self, name: str) -> Image:
        before = present_image(self._engine, name, self._spec.pull)
        if before and pull_policy(name, self._spec.pull) != "always":
            return before
        self._engine.pull(name)
        self._outcome.changed |= before is None
        after = pulled_image(self._engine, name, self._spec.pull)
        self._outcome.changed |= after != before
        return after

    def _completed(self, helper: ContainerSpec, image: Image) -> ContainerSpec:
        if not service_name(helper.role):
            return helper
        derived = self._derive(helper, image)
        user = derived.labels[USER_IDS_LABEL]
        if self._spec.allow:
            refuse_proxy_user(user, int(user.partition(":")[0]))
        return completed(helper, image, derived, user, bool(derived.labels.get(OWN_WORKDIR_LABEL)))

    def _derive(self, container: ContainerSpec, image: Image) -> Image:
        labels = Provisioner(self._engine, self._keys, self._spec, self.rollback).own_labels
        derived = Derivation(self._engine, self._keys, labels, container, image).run()
        self._include(derived)
        return derived.value

    def _include(self, part: Outcome[Any]) -> None:
        """A part that has failed ends the attempt. One that has not does not verify the whole."""
        self._outcome.include(part)
        if part.failed:
            raise _PartFailed
        self._outcome.verified = False

    def _remove_old(self, sandbox: Sandbox, old: SandboxContainers | None) -> None:
        """The old containers, and the network and the helpers' volumes that were made with them."""
        if old is None:
            return
        keys, outcome = self._keys, self._outcome
        made_with_it = [
            each
            for each in sandbox.resources
            if (each.kind == NETWORK or keys.is_helper(each.labels))
            and each.labels.get(keys.instance) == old.main.labels.get(keys.instance, "")
        ]
        doomed = [old.main.resource, *old.helpers, *made_with_it]
        removal = teardown(self._engine, ResourceScope(keys, keys.identity_labels(self._spec.name), doomed))
        if removal.failed:
            removal.problems.append("The old container could not be replaced.")
        self._include(removal)
        if old.main.labels.get(keys.user) != self._spec.main.user:
            outcome.warnings.append("The sandbox's user has changed, but the files in its workspace keep their owner.")

    def _create_or_adopt(
        self, spec: SandboxSpec, made_from: Images, images: dict[str, Image], workspace: str | None
    ) -> SandboxContainers:
        """The main container's name is the lock. The loser takes the winner's containers as they are, or fails."""
        provisioner = Provisioner(self._engine, self._keys, spec, self.rollback)
        patience = Deadline(min(WAIT_FOR_RIVAL, self._engine.api_timeout))
        while True:
            self.rollback.lost_name_race = False
            try:
                return provisioner.containers(made_from, workspace or self._new_workspace(provisioner))
            except Refused as error:
                if not is_name_conflict(error) or patience.passed():
                    raise
            self.rollback.lost_name_race = True
            self._engine.pause(0.1)  # The engine reserves a name a moment before it lists the container.
            _, rival = self._find_existing()
            if rival:
                plan_create(self._spec, self._keys, rival, images, recreate=False)
                return rival

    def _new_workspace(self, provisioner: Provisioner) -> str:
        volume = provisioner.workspace()
        self._refuse_unless_new([volume])
        return volume.name

    def _start(self, containers: SandboxContainers) -> SandboxContainers:
        main, spec = containers.main, self._spec
        lasting = containers.with_roles(self._keys, [each.role or "" for each in spec.containers])
        idle = [each for each in lasting if each.state != "running" or not main.alive]
        self._outcome.changed |= not main.alive or bool(idle) or (bool(main.networks) and not spec.bridge)
        report = start_main(self._engine, main, spec)
        if main.resource.never_started and report.can_swap(main.memory):
            self._outcome.warnings.append(
                "This host cannot limit swap, so the sandbox may swap beyond its memory limit."
            )
        if report.refuses_signals:
            self._outcome.warnings.append(SIGNALS_REFUSED)
        inspected = in_parallel(self._engine.inspect, lasting)
        dead = {each.id for each in inspected if not each.alive}
        stranded = [each for each in inspected if each.alive and each.joins & dead]  # In a namespace that is no more.
        if stranded:
            self._include(lifecycle.stop(self._engine, [each.resource for each in stranded]))
        start_helpers(self._engine, self._keys, [each for each in inspected if not each.alive] + stranded)
        if self._awaits_helpers:
            await_helpers(self._engine, self._keys, main, inspected)
        helpers = [each._replace(state="running") if each in idle else each for each in containers.helpers]
        return containers._replace(helpers=helpers)
