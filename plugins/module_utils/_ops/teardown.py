# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The one teardown: list, remove everything, list again, and let the final state decide."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from .._runner.engine import Engine
from .._values.errors import Cancelled, EngineError, Untrue, is_missing
from .._values.labels import carries
from .._values.message import describe, describe_all
from .._values.objects import CONTAINER, KINDS, VOLUME, Key, Thing
from .._values.report import Report
from .._values.scope import Scope
from .anonymous import Anonymous, anonymous_volumes, as_things
from .inventory import Look, holders, in_parallel, look
from .removal import Removal

RETRY_FOR = 5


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
    report = blank()
    report.remaining = list(known)
    sweep = _Sweep(engine, scope, keep_volume, Removal(engine, retry_for), report)
    with report.catching():
        engine.connect()
        sweep.choose()
        if check_mode:
            sweep.predict()
        else:
            sweep.remove()
    if engine.endpoint.connected and not check_mode:
        sweep.verify()
    report.values["kept"] = [thing.brief() for thing in sweep.kept.values()]
    if sweep.anonymous & {thing.id for thing in (*report.remaining, *sweep.kept.values())}:
        report.warnings.append("An anonymous volume stays. With its container gone, no later task will find it.")
    return report


class _Sweep:
    def __init__(self, engine: Engine, scope: Scope, keep_volume: bool, removal: Removal, report: Report) -> None:
        self.engine = engine
        self.scope = scope
        self.keep_volume = keep_volume
        self.removal = removal
        self.report = report
        self.targets = {thing.key: thing for thing in report.remaining}
        self.kept: dict[Key, Thing] = {}
        self.unseen = set(KINDS)  # Kinds for which the targets could not be chosen.
        self.seen: list[Thing] = []
        self.asked: set[Key] = set()  # Containers whose anonymous volumes have been sorted out.
        self.anonymous: set[str] = set()
        self.with_volumes: set[str] = set()
        self.untouchable: set[str] = set()  # Targets whose removal might take something that is not ours.

    def choose(self) -> None:
        first = look(self.engine, self.scope.marks)
        self.report.failures += first.errors.values()
        if first.errors.keys() & self.scope.needs:
            return
        self.unseen = set(first.errors)
        self.targets = {key: known for key, known in self.targets.items() if known.kind in self.unseen}
        self.seen = first.things
        self._take(self.scope.pick(first.things))
        self._take_anonymous(self.engine)

    def _take(self, things: list[Thing]) -> None:
        for thing in things:
            (self.kept if self.keep_volume and thing.kind == VOLUME else self.targets)[thing.key] = thing

    def _take_anonymous(self, engine: Engine) -> None:
        labelled = {thing.id for thing in self.seen}

        def sort_out(container: Thing) -> Anonymous | EngineError:
            try:
                return anonymous_volumes(engine, self.scope.labels, container, container.generated_volumes() - labelled)
            except EngineError as error:
                return error

        containers = [each for key, each in self.targets.items() if each.kind == CONTAINER and key not in self.asked]
        for container, found in zip(containers, in_parallel(sort_out, containers)):
            self.asked.add(container.key)
            if isinstance(found, EngineError):  # The container is the only record of them, so it has to stay.
                self.removal.outcomes[container.key] = found
                self.untouchable.add(container.id)
                found = Anonymous(set(), container.generated_volumes() - labelled, set())
            if not (self.keep_volume or found.unknown or found.borrowed):
                self.with_volumes.add(container.id)
            self.untouchable |= found.unknown
            self.anonymous |= found.own | found.unknown
            self._take(as_things(found.own | found.unknown))

    def remove(self) -> None:
        try:
            self.removal.remove(
                [each for each in self.targets.values() if each.id not in self.untouchable], self.with_volumes
            )
        finally:
            self.report.failures += self.removal.listing_errors

    def predict(self) -> None:
        self.report.failures += filter(None, self.removal.outcomes.values())
        held = holders(self.engine, [thing for thing in self.targets.values() if thing.kind != CONTAINER])
        going = []
        for key, thing in self.targets.items():
            outsiders = [holder for holder in held.get(key, []) if holder.key not in self.targets]
            if outsiders or thing.id in self.untouchable:
                why = f"is held by {describe_all(outsiders)}" if outsiders else "may not be the sandbox's"
                self.report.warnings.append(f"A real run would fail: {describe(thing)} {why}.")
            else:
                going.append(thing)
        self._note_removed(going)
        self.report.verified = not self.unseen

    def verify(self) -> None:
        engine, closing = self._closing_look()
        # A volume's name can pass to someone else during the sweep. The labels tell the two apart.
        there = {
            thing.key: thing
            for thing in closing.things
            if thing.key in self.targets and carries(thing.labels, self.targets[thing.key].labels)
        }
        gone = [key for key, thing in self.targets.items() if key not in there and thing.kind not in closing.errors]
        self._note_removed([self.targets.pop(key) for key in gone])
        for key, thing in self.targets.items():
            self._explain(thing, there.get(key))
        if not closing.errors.keys() & self.scope.needs:
            self._take_latecomers(engine.cleanup_phase(), closing.things)
        self.report.remaining = list(self.targets.values())
        self.report.closing_look(list(closing.errors.values()), calls=len(KINDS))
        if CONTAINER not in closing.errors:
            with suppress(EngineError, Cancelled):  # Only the message would be poorer.
                self.report.holders = holders(
                    engine, [each for each in self.report.remaining if each.kind != CONTAINER]
                )

    def _take_latecomers(self, engine: Engine, listed: list[Thing]) -> None:
        """What only the closing listing shows is a leftover too, unless it may have been born during a prune."""
        # A selector judges a sandbox with what has been removed from it, or its last volume would pass for a kept one.
        self.seen = list({thing.key: thing for thing in (*self.seen, *listed)}.values())
        fresh = {thing.key for thing in listed} - self.targets.keys()
        late = [
            thing
            for thing in self.scope.pick(self.seen)
            if thing.key in fresh and (self.scope.open_ended or thing.kind in self.unseen)
        ]
        self._take(late)
        self._take_anonymous(engine)

    def _explain(self, target: Thing, listed: Thing | None) -> None:
        """For a target that is not known to be gone. It is not `listed` if the listing of its kind failed."""
        error = self.removal.outcomes.get(target.key)
        said_removed = error is None and target.key in self.removal.outcomes
        if error and (listed or not is_missing(error)):
            self.report.record(error)
        if said_removed and listed:
            words = "the engine said that it was removed, but still lists it"
            self.report.record(Untrue(f"remove-{target.kind}", target.name, 204, words))
        self.report.changed |= listed.state != target.state if listed else said_removed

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

    def _note_removed(self, things: list[Thing]) -> None:
        self.report.values["removed"] = [thing.brief() for thing in things]
        self.report.changed = bool(things)
        self.report.diff = {"before": "".join(f"{describe(thing)}\n" for thing in things), "after": ""}
