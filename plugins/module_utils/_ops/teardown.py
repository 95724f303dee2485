# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The one teardown: list, remove everything, list again, and let the final state decide."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress

from .._runner.engine import Engine
from .._values.deadline import Deadline
from .._values.errors import Cancelled, EngineError, Refused, Untrue, is_missing
from .._values.message import describe, describe_all
from .._values.objects import CONTAINER, KINDS, NETWORK, VOLUME, Thing
from .._values.report import Report
from .._values.scope import Scope
from .inventory import Look, holders, in_parallel, look

TEARDOWN_TIMEOUT = 600
RETRY_FOR = 5

_RETRY_PAUSE = 0.2
_MAY_PASS = re.compile(r"in use|being used|in progress|active endpoints|busy", re.IGNORECASE)


def blank() -> Report:
    return Report(removed=[], kept=[])


def teardown(
    engine: Engine,
    scope: Scope,
    *,
    keep_volume: bool = False,
    retry_for: float = RETRY_FOR,
    check_mode: bool = False,
    known: Sequence[Thing] = (),
) -> Report:
    """`known` are objects that the caller made: they count as remaining until a listing shows them gone."""
    sweep = _Sweep(engine, scope, keep_volume, retry_for, known)
    report = sweep.report
    with report.catching():
        engine.connect()
        sweep.choose()
        if check_mode:
            sweep.predict()
        else:
            sweep.remove([thing for thing in sweep.targets.values() if thing.kind == CONTAINER])
            sweep.remove([thing for thing in sweep.targets.values() if thing.kind != CONTAINER])
    if engine.endpoint.connected and not check_mode:
        sweep.verify()
    return report


class _Sweep:
    def __init__(
        self, engine: Engine, scope: Scope, keep_volume: bool, retry_for: float, known: Sequence[Thing]
    ) -> None:
        self.engine = engine
        self.scope = scope
        self.keep_volume = keep_volume
        self.retry_for = retry_for
        self.report = blank()
        self.targets = {thing.key: thing for thing in known}
        self.report.remaining = list(known)
        self.kept: list[Thing] = []
        self.unseen = set(KINDS)  # Kinds for which the targets could not be chosen.
        self.anonymous: set[str] = set()
        self.doubtful: set[str] = set()  # Perhaps anonymous: watched, but left to the engine to remove.
        self.borrowers: set[str] = set()  # Containers that would take an outsider's anonymous volume with them.
        self.attempts: dict[tuple[str, str], EngineError | None] = {}  # The last outcome for each target.

    def choose(self) -> None:
        first = look(self.engine, self.scope.marks)
        self.report.failures += first.errors.values()
        if first.errors.keys() & self.scope.needs:
            return
        self.unseen = set(first.errors)
        self._take(self.scope.pick(first.things))
        labelled = {thing.id for thing in first.things}
        containers = [thing for thing in self.targets.values() if thing.kind == CONTAINER]
        in_parallel(lambda each: self._take_anonymous(each, each.generated_volumes() - labelled), containers)
        if self.keep_volume and self.anonymous:
            self.report.warnings.append("Anonymous volumes were kept. With no labels, no later prune will find them.")

    def _take(self, things: list[Thing]) -> None:
        for thing in things:
            if self.keep_volume and thing.kind == VOLUME:
                self.kept.append(thing)
            else:
                self.targets[thing.key] = thing
        self.report.values["kept"] = [thing.brief() for thing in self.kept]

    def _take_anonymous(self, container: Thing, names: set[str]) -> None:
        try:
            own = self.engine.own_volumes(container, names) if names else names
        except EngineError as error:
            own = names
            self.doubtful.update(names)
            self.report.failures += [] if is_missing(error) else [error]
        if own != names:
            self.borrowers.add(container.id)
        self.anonymous.update(own)
        self._take([Thing(VOLUME, name, name, {}) for name in own])

    def predict(self) -> None:
        targets = list(self.targets.values())
        held = holders(self.engine, [thing for thing in targets if thing.kind != CONTAINER])
        going = []
        for thing in targets:
            outsiders = [holder for holder in held.get(thing.key, []) if holder.key not in self.targets]
            if outsiders:
                self.report.warnings.append(
                    f"A real run would fail: {describe(thing)} is held by {describe_all(outsiders)}."
                )
            else:
                going.append(thing)
        self._note_removed(going)
        self.report.verified = not self.unseen

    def remove(self, things: list[Thing]) -> None:
        pending = self._round([thing for thing in things if thing.id not in self.doubtful])
        patience = Deadline(self.retry_for)
        while pending and not patience.passed():
            self.engine.pause(min(_RETRY_PAUSE, patience.left()))
            pending = self._round(pending)

    def _round(self, things: list[Thing]) -> list[Thing]:
        """Attempts each once, and returns those worth another try."""
        barred = self._networks_in_use([thing for thing in things if thing.kind == NETWORK])
        self.attempts.update(barred)
        in_parallel(self._attempt, [thing for thing in things if thing.key not in barred])
        return [thing for thing in things if _may_pass(self.attempts[thing.key])]

    def _networks_in_use(self, networks: list[Thing]) -> dict[tuple[str, str], EngineError]:
        """Podman would pull a network from under its users, and Docker from under a stopped one."""
        try:
            held = holders(self.engine, networks)
        except EngineError as error:
            self.report.record(error)
            return {network.key: error for network in networks if self.engine.endpoint.podman}
        return {
            key: Refused("remove-network", self.targets[key].name, 409, f"network is in use by {describe_all(users)}")
            for key, users in held.items()
        }

    def _attempt(self, thing: Thing) -> None:
        self.engine.check("teardown", "")  # Running out of time is one failure, not one for each object left.
        try:
            self.engine.remove(thing, anonymous_volumes=not self.keep_volume and thing.id not in self.borrowers)
        except EngineError as error:
            self.attempts[thing.key] = error
        else:
            self.attempts[thing.key] = None

    def verify(self) -> None:
        engine, closing = self._closing_look()
        there = {thing.key: thing for thing in closing.things if self._is_target(thing)}
        gone = [thing for key, thing in self.targets.items() if key not in there and thing.kind not in closing.errors]
        self._note_removed(gone)
        for thing in gone:
            del self.targets[thing.key]
        for key, thing in self.targets.items():
            error = self.attempts.get(key)
            if error and (key in there or not is_missing(error)):
                self.report.record(error)
            elif key in self.attempts and key in there:
                words = "the engine said that it was removed, but still lists it"
                self.report.record(Untrue(f"remove-{thing.kind}", thing.name, 204, words))
            elif key in self.attempts and not error:
                self.report.changed = True
        if not closing.errors.keys() & self.scope.needs:
            # What only this listing shows is a leftover too, unless it may have been born during a prune.
            listed = {thing.key for thing in self.kept}
            late = [thing for thing in self.scope.pick(closing.things) if thing.key not in listed]
            self._take([thing for thing in late if self.scope.open_ended or thing.kind in self.unseen])
        self.report.remaining = list(self.targets.values())
        self.report.closing_look(list(closing.errors.values()), calls=len(KINDS))
        if CONTAINER not in closing.errors:
            with suppress(EngineError, Cancelled):  # Only the message would be poorer.
                self.report.holders = holders(
                    engine, [each for each in self.report.remaining if each.kind != CONTAINER]
                )

    def _closing_look(self) -> tuple[Engine, Look]:
        """A first cancellation interrupts even this look. It is then taken again, out of reach of a second."""
        anonymous = frozenset(() if self.keep_volume else self.anonymous)
        engine = self.engine.next_phase()
        try:
            return engine, look(engine, self.scope.marks, anonymous)
        except Cancelled as error:
            self.report.record(error)
            engine = engine.cleanup_phase()
            return engine, look(engine, self.scope.marks, anonymous)

    def _is_target(self, listed: Thing) -> bool:
        """A volume's name can pass to a new sandbox during the sweep. The instance label tells them apart."""
        target = self.targets.get(listed.key)
        instance = self.scope.labels.instance
        return target is not None and target.labels.get(instance) in (None, listed.labels.get(instance))

    def _note_removed(self, things: list[Thing]) -> None:
        self.report.values["removed"] = [thing.brief() for thing in things]
        self.report.changed = bool(things)
        self.report.diff = {"before": "".join(f"{describe(thing)}\n" for thing in things), "after": ""}


def _may_pass(error: EngineError | None) -> bool:
    return isinstance(error, Refused) and (error.code == 409 or bool(_MAY_PASS.search(error.message)))
