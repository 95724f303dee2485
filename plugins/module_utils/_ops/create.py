# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes a sandbox exist and run."""

from __future__ import annotations

import math
import time

from .._runner.engine import Engine
from .._values.blueprint import DEFAULT_CPUS, Blueprint, container_config, container_name, volume_name
from .._values.deadline import Deadline
from .._values.decision import decide, differences, workspace_to_reuse
from .._values.errors import Refused, SandboxError, Unfit, Untrue
from .._values.labels import Labels, Sandbox, carries
from .._values.message import describe_all
from .._values.objects import CONTAINER, NETWORK, Container, Image, Thing
from .._values.report import Report
from .._values.scope import Exactly
from .._values.units import show_moment
from . import power
from .boot import boot
from .image import obtain_image, present_image
from .info import descriptions
from .inventory import look, sole_container
from .rollback import WAIT_FOR_RIVAL, Ledger
from .teardown import teardown
from .watchdog import watchdog


def blank() -> Report:
    return Report(sandbox=None)


def create(engine: Engine, labels: Labels, plan: Blueprint, *, recreate: bool, check_mode: bool) -> Report:
    report = blank()
    creation = Creation(engine, labels, plan, report, recreate=recreate)
    ledger = creation.ledger
    with report.catching():
        if check_mode:
            creation.predict()
            report.values["sandbox"] = next(iter(descriptions(engine, labels, plan.name)), None)
            return report
        with watchdog(ledger.rescue, engine.deadline.left() + 6 * engine.api_timeout):
            with report.catching():
                container = creation.converge()
                if ledger.outrun:  # What was made for the container that lost.
                    ledger.take_back(report, engine.api_timeout)
                report.values["sandbox"] = _seen_running(engine.next_phase(), labels, plan.name, container)
                report.verified = True
            if report.failed:
                ledger.take_back(report, engine.api_timeout)
    return report


def _seen_running(engine: Engine, labels: Labels, name: str, container: Container) -> object:
    for sandbox in descriptions(engine, labels, name):
        if sandbox["state"] == "running" and sandbox["containers"] == [container.thing().brief()]:
            return sandbox
    raise Untrue("start-container", container.name, 204, "the closing look does not show it running, and alone")


class Creation:
    """One attempt. With `fresh`, a name that is in use is refused instead of converged on."""

    def __init__(
        self,
        engine: Engine,
        labels: Labels,
        plan: Blueprint,
        report: Report,
        *,
        recreate: bool = False,
        fresh: bool = False,
    ) -> None:
        self.engine = engine
        self.labels = labels
        self.plan = plan
        self.report = report
        self.recreate = recreate
        self.fresh = fresh
        self.ledger = Ledger(engine, labels, plan.name)

    def predict(self) -> None:
        sandbox, container = self._survey()
        decision = decide(self.plan, self.labels, container, present_image(self.engine, self.plan), self.recreate)
        if decision.new_container:
            workspace_to_reuse(self.plan, sandbox, container)
        self.report.diff = decision.diff()
        self.report.changed = bool(decision.changes)
        self.report.verified = True

    def converge(self) -> Container:
        sandbox, container = self._survey()
        image = obtain_image(self.engine, self.plan, self.report)
        decision = decide(self.plan, self.labels, container, image, self.recreate)
        self.report.diff = decision.diff()
        if container is None or decision.new_container:
            volume = workspace_to_reuse(self.plan, sandbox, container)
            if container:
                self._remove(sandbox, container)
            container = self._make_or_adopt(image, volume)
        elif container.state == "exited":
            self.ledger.woke = woken = container.thing()
            # The watchdog outside was forked before it could know of this container.
            with watchdog(lambda: power.stop(self.engine, woken), self.engine.deadline.left()):
                boot(self.engine, container, self.plan, self.report)
            return container
        boot(self.engine, container, self.plan, self.report)
        return container

    def _survey(self) -> tuple[Sandbox, Container | None]:
        self.engine.connect()
        if self.plan.cpus is None:
            self.plan = self.plan._replace(cpus=min(DEFAULT_CPUS, self.engine.cpu_count()))
        sandbox = Sandbox(self.labels, self.plan.name, look(self.engine, self.ledger.scope.marks).whole())
        self._refuse_if_fresh(sandbox.things)
        return sandbox, sole_container(self.engine, self.plan.name, sandbox.of(CONTAINER))

    def _refuse_if_fresh(self, things: list[Thing]) -> None:
        others = [thing for thing in things if not self.ledger.owns(thing.labels)]
        if self.fresh and others:
            raise Unfit(f"Sandbox {self.plan.name} already exists: {describe_all(others)}. Choose another name.")

    def _remove(self, sandbox: Sandbox, old: Container) -> None:
        """The old container and the network that was made with it."""
        instance = {self.labels.instance: old.labels.get(self.labels.instance, "")}
        doomed = [old.thing(), *(network for network in sandbox.of(NETWORK) if carries(network.labels, instance))]
        self.report.absorb(teardown(self.engine, Exactly(self.labels, self.plan.name, doomed)))
        if self.report.failed:
            raise SandboxError("The old container could not be replaced.")
        self.report.verified = False
        if old.labels.get(self.labels.user) != self.plan.user:
            self.report.warnings.append(
                "The sandbox's user has changed, but the files in its workspace keep their owner."
            )

    def _make_or_adopt(self, image: Image, volume: str | None) -> Container:
        """The container's name is the lock. The loser takes the winner's container as it is, or fails."""
        patience = Deadline(min(WAIT_FOR_RIVAL, self.engine.api_timeout))
        while True:
            try:
                self.ledger.outrun = False
                return self._make(image, volume)
            except Refused as error:
                taken = error.op == "create-container" and (error.code == 409 or "already in use" in error.message)
                if not taken or patience.passed():
                    raise
            self.ledger.outrun = True
            self.engine.pause(0.1)  # The engine reserves a name a moment before it lists the container.
            _, rival = self._survey()
            if rival:
                decide(self.plan, self.labels, rival, image, recreate=False)
                return rival

    def _make(self, image: Image, volume: str | None) -> Container:
        engine, plan, labels, ledger = self.engine, self.plan, self.labels, self.ledger
        name = container_name(labels, plan.name)
        expires = show_moment(math.ceil(time.time() + plan.ttl))
        marks = {**plan.labels, **ledger.scope.marks, **ledger.mark, labels.expires: expires}
        ledger.began = True
        if volume is None:
            found = self._note(engine.create_volume(volume_name(labels, plan.name), marks))
            if not carries(found.labels, ledger.scope.marks):
                raise Unfit(f"A volume named {found.name} exists and is not this sandbox's. Choose another name.")
            self._refuse_if_fresh([found])
            volume = found.name
        if plan.bridge and NETWORK not in ledger.made:
            self._note(engine.create_network(f"{name}_{ledger.instance[:8]}", marks))
        network = ledger.made[NETWORK].name if plan.bridge else None
        made = self._note(engine.create_container(name, container_config(plan, labels, marks, image, volume, network)))
        container = engine.inspect(made)
        # An engine that cannot enforce a setting drops it, with at most a warning.
        for difference in differences(plan, labels, container, image):
            raise Unfit(f"The engine did not make the sandbox as asked: its {difference}.")
        if container.memory_and_swap != plan.memory:
            self.report.warnings.append("This host cannot limit swap, so the sandbox may swap beyond its memory limit.")
        return container

    def _note(self, thing: Thing) -> Thing:
        if self.ledger.owns(thing.labels):
            self.ledger.made[thing.kind] = thing
            self.report.changed = True
        return thing
