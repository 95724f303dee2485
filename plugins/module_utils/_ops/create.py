# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes a sandbox exist and run, and takes back what it made if that fails."""

from __future__ import annotations

import math
import os
import time

from .._runner.engine import Engine
from .._values import lease
from .._values.blueprint import (
    DEFAULT_CPUS,
    Blueprint,
    Difference,
    container_config,
    container_name,
    differences,
    volume_name,
)
from .._values.deadline import Deadline
from .._values.errors import Refused, Unfit, Untrue
from .._values.labels import Labels, Sandbox, carries
from .._values.message import describe_all
from .._values.objects import CONTAINER, KINDS, VOLUME, Container, Image, Thing
from .._values.report import Report
from .._values.scope import Exactly, Instance
from .._values.units import show_moment
from .._values.workspace import WORK
from .boot import boot, needs_boot
from .image import obtain_image, present_image
from .info import descriptions
from .inventory import look, sole_container
from .teardown import teardown
from .watchdog import watchdog

_WAIT_FOR_RIVAL = 5.0


def blank() -> Report:
    return Report(sandbox=None)


def create(
    engine: Engine, labels: Labels, plan: Blueprint, *, recreate: bool = False, check_mode: bool = False
) -> Report:
    report = blank()
    creation = Creation(engine, labels, plan, report, recreate=recreate)
    with report.catching():
        if check_mode:
            creation.predict()
            report.values["sandbox"] = next(iter(descriptions(engine, labels, plan.name)), None)
            return report
        with watchdog(creation.rescue, engine.deadline.left() + 4 * engine.api_timeout):
            with report.catching():
                container = creation.converge()
                report.values["sandbox"] = _seen_running(engine.next_phase(), labels, plan.name, container)
                report.verified = True
            if report.failed or creation.outrun:
                report.absorb(creation.take_back(engine.api_timeout))
    return report


def _seen_running(engine: Engine, labels: Labels, name: str, container: Container) -> object:
    for sandbox in descriptions(engine, labels, name):
        if sandbox["state"] == "running" and sandbox["containers"] == [container.thing().brief()]:
            return sandbox
    raise Untrue(
        "start-container", container.name, 204, "at the closing look it is not the sandbox's running container"
    )


class Creation:
    """One attempt. All that it makes carries its instance label from birth, and only that is ever taken back."""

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
        self.fresh = fresh  # Refuse a name that is in use, instead of converging on that sandbox.
        self.instance = os.urandom(8).hex()
        self.scope = Instance(labels, plan.name, self.instance)
        self.outrun = False  # A rival create got the container's name first.
        self._began = False
        self._made: dict[str, Thing] = {}

    def predict(self) -> None:
        _, container = self._survey()
        image = present_image(self.engine, self.plan)
        if container is None:
            self._show([Difference("state", "absent", "running")])
        self.report.changed = (
            container is None or self._must_replace(container, image) or needs_boot(container, self.plan)
        )
        self.report.verified = True

    def converge(self) -> Container:
        sandbox, container = self._survey()
        image = obtain_image(self.engine, self.plan, self.report)
        patience = None
        while container is None or self._must_replace(container, image):
            volume = self._workspace(sandbox, container)
            if container:
                self._remove(sandbox, container)
            else:
                self._show([Difference("state", "absent", "running")])
            try:
                container = self._make(image, volume)
                break
            except Refused as error:
                patience = patience or Deadline(min(_WAIT_FOR_RIVAL, self.engine.api_timeout))
                if not _is_name_conflict(error) or patience.passed():
                    raise
            self.outrun = True
            self.engine.pause(0.1)  # The engine reserves a name a moment before it lists the container.
            sandbox, container = self._survey()
        if needs_boot(container, self.plan):
            boot(self.engine, container, self.plan, self.report)
        self.outrun &= container.labels.get(self.labels.instance) != self.instance
        return container

    def take_back(self, seconds: float) -> Report:
        """A create call that was never answered may still take effect, so its object is not known to be gone."""
        if not self._began:
            nothing = Report()
            nothing.verified = self.report.verified
            return nothing
        engine = self.engine.cleanup_phase(seconds)
        unanswered = [(kind, name) for kind in KINDS for name in engine.unanswered(f"create-{kind}")]
        undone = teardown(engine, self.scope, known=list(self._made.values()))
        seen = {
            (each["kind"], each["name"]) for each in undone.values["removed"] + [t.brief() for t in undone.remaining]
        }
        undone.remaining += [
            Thing(kind, name if kind == VOLUME else "", name, {})
            for kind, name in unanswered
            if (kind, name) not in seen
        ]
        return undone

    def rescue(self) -> None:
        """For the watchdog. The second pass is for a call that was in flight when the module died."""
        teardown(self.engine.cleanup_phase(), self.scope)
        time.sleep(1)
        teardown(self.engine.cleanup_phase(), self.scope)

    def _survey(self) -> tuple[Sandbox, Container | None]:
        self.engine.connect()
        if self.plan.cpus is None:
            self.plan = self.plan._replace(cpus=min(DEFAULT_CPUS, self.engine.cpu_count()))
        sandbox = Sandbox(self.labels, self.plan.name, look(self.engine, self.scope.marks).whole())
        self._refuse_if_fresh(sandbox.things)
        return sandbox, sole_container(self.engine, self.plan.name, sandbox.of(CONTAINER))

    def _refuse_if_fresh(self, things: list[Thing]) -> None:
        others = [thing for thing in things if thing.labels.get(self.labels.instance) != self.instance]
        if self.fresh and others:
            raise Unfit(
                f"Sandbox {self.plan.name} already exists: {describe_all(others)}. Choose another name, or destroy it."
            )

    def _must_replace(self, container: Container, image: Image | None) -> bool:
        found = differences(self.plan, self.labels, container, image)
        if lease.is_over(self.labels.lease(container.labels)):
            found.append(Difference("its lease", f"expired since {container.labels[self.labels.expires]}", "running"))
        if found and not self.recreate:
            advice = "Set recreate: true to replace its container and keep its workspace."
            raise Unfit(f"Sandbox {self.plan.name} exists, but {'; '.join(map(str, found[:25]))}. {advice}")
        if not found and container.state == "paused":
            raise Unfit(f"Sandbox {self.plan.name} is paused. Unpause it, or destroy it.")
        in_place = [Difference("state", "stopped", "running")] if not container.alive else []
        in_place += [Difference("network", "bridge", "none")] if container.networks and not self.plan.bridge else []
        self._show(found + in_place)
        return bool(found)

    def _show(self, changes: list[Difference]) -> None:
        self.report.diff = {
            "before": "".join(f"{change.setting}: {change.now}\n" for change in changes),
            "after": "".join(f"{change.setting}: {change.wanted}\n" for change in changes),
        }

    def _workspace(self, sandbox: Sandbox, old: Container | None) -> str | None:
        """The name of the volume to reuse, if there is one."""
        volumes = sandbox.of(VOLUME)
        mounted = [mount.name for mount in (old.mounts if old else []) if mount.path == WORK]
        for name in (*mounted, volume_name(self.labels, self.plan.name)):
            if any(volume.name == name for volume in volumes):
                return name
        if mounted or (old and old.labels.get(self.labels.settings) is None):
            raise Unfit(
                f"Sandbox {self.plan.name} has no labelled volume on {WORK}, so recreate could not keep its files."
            )
        if len(volumes) > 1:
            raise Unfit(
                f"It is not clear which of these is the workspace of {self.plan.name}: {describe_all(volumes)}."
            )
        return volumes[0].name if volumes else None

    def _remove(self, sandbox: Sandbox, old: Container) -> None:
        instance = {self.labels.instance: old.labels.get(self.labels.instance, "")}
        doomed = [t for t in sandbox.things if t.id == old.id or (t.kind != VOLUME and carries(t.labels, instance))]
        self.report.absorb(teardown(self.engine, Exactly(self.labels, self.plan.name, doomed)))
        if self.report.failed:
            raise Unfit("The old container could not be replaced.")
        self.report.verified = False

    def _make(self, image: Image, volume: str | None) -> Container:
        engine, plan, labels = self.engine, self.plan, self.labels
        name = container_name(labels, plan.name)
        expires = show_moment(math.ceil(time.time() + plan.ttl))
        marks = {**plan.labels, **self.scope.marks, labels.instance: self.instance, labels.expires: expires}
        self._began = True
        if volume is None:
            found = self._note(engine.create_volume(volume_name(labels, plan.name), marks))
            if not carries(found.labels, self.scope.marks):
                raise Unfit(f"A volume named {found.name} exists and is not this sandbox's. Choose another name.")
            self._refuse_if_fresh([found])
            volume = found.name
        if plan.bridge and "network" not in self._made:
            self._note(engine.create_network(f"{name}_{self.instance[:8]}", marks))
        network = self._made["network"].name if plan.bridge else None
        made = self._note(engine.create_container(name, container_config(plan, labels, marks, image, volume, network)))
        container = engine.inspect(made)
        # An engine that cannot enforce a limit drops it, with no more than a warning.
        for difference in differences(plan, labels, container, image):
            raise Unfit(f"The engine did not make the sandbox as asked: {difference}.")
        if container.memory_and_swap != plan.memory:
            self.report.warnings.append("This host cannot limit swap, so the sandbox may swap beyond its memory limit.")
        return container

    def _note(self, thing: Thing) -> Thing:
        if thing.labels.get(self.labels.instance) == self.instance:
            self._made[thing.kind] = thing
            self.report.changed = True
        return thing


def _is_name_conflict(error: Refused) -> bool:
    return error.op == "create-container" and (error.code == 409 or "already in use" in error.message)
