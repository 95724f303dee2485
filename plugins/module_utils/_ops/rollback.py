# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Keeps account of what one create does, so that exactly that can be taken back."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from .._runner.engine import Engine
from .._values.deadline import Deadline
from .._values.errors import EngineError, Refused
from .._values.labels import Labels, carries
from .._values.objects import CONTAINER, KINDS, VOLUME, Thing
from .._values.report import Report
from .._values.scope import Instance
from . import power
from .inventory import marked
from .teardown import teardown

WAIT_FOR_RIVAL = 5.0


class Ledger:
    """Every object carries the instance label from birth, so even one whose create call was lost is found."""

    def __init__(self, engine: Engine, labels: Labels, name: str) -> None:
        self.instance = os.urandom(8).hex()
        self.mark = {labels.instance: self.instance}
        self.scope = Instance(labels, name, self.instance)
        self.made: dict[str, Thing] = {}  # By kind.
        self.began = False  # A create call has been sent.
        self.outrun = False  # A rival create of the same name has the container.
        self.woke: Thing | None = None  # A container that was there before, stopped.
        self._engine = engine

    def take_back(self, report: Report, seconds: float) -> None:
        if self.woke:
            report.absorb(power.stop(self._engine, self.woke))
        if not self.began:
            return
        engine = self._engine.cleanup_phase(seconds)
        unanswered = [(kind, name) for kind in KINDS for name in engine.unanswered(f"create-{kind}")]
        if self.outrun and VOLUME in self.made:
            self._let_rival_settle(engine)
        undone = teardown(engine, self.scope, known=list(self.made.values()))
        if not undone.verified:  # Nothing tells whether the engine acted on a call whose answer was lost.
            lost = {(error.op, error.ref) for error in report.failures if not isinstance(error, Refused)}
            unanswered = sorted(
                {*unanswered, *((kind, ref) for op, ref in lost for kind in KINDS if op == f"create-{kind}")}
            )
        seen = {(each["kind"], each["name"]) for each in undone.values["removed"] + undone.result()["remaining"]}
        for kind, name in unanswered:  # The engine may yet act on these, so they are not known to be gone.
            if (kind, name) not in seen:
                undone.remaining.append(Thing(kind, name if kind == VOLUME else "", name, {}))
                undone.changed = True
        report.supersede(undone)

    def rescue(self) -> None:
        """For the watchdog. The second pass is for a call that was in flight when the module died."""
        teardown(self._engine.cleanup_phase(), self.scope)
        time.sleep(1)
        teardown(self._engine.cleanup_phase(), self.scope)

    def owns(self, labels: dict[str, str]) -> bool:
        return carries(labels, self.mark)

    def _let_rival_settle(self, engine: Engine) -> None:
        """Our volume stays if the rival's container comes up on it. If the rival fails too, it is ours to remove."""
        patience = Deadline(min(WAIT_FOR_RIVAL, engine.deadline.left() / 2))
        with suppress(EngineError):  # The teardown will report it.
            while not patience.passed():
                if all(each.state == "running" for each in marked(engine, CONTAINER, self.scope.marks)):
                    return
                engine.pause(0.1)
