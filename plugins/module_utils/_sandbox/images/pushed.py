# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Loads an image that a pipeline's job has pushed into the host's engine, for as long as one later job runs in it."""

from __future__ import annotations

import time

from ..._base import errors
from ..._base.text.display import quoted
from ..._base.units import format_timestamp
from ..._core.engine import image_calls
from ..._core.engine.deadline import Deadline
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger, LedgerEntry
from ..._core.report.outcome import Outcome
from ..._core.resources.labels import BASE_IMAGE_LABEL, LabelKeys
from ..._core.resources.listing import list_labelled
from ..._core.resources.objects import CONTAINER, IMAGE, Image, Resource
from ..disk.space import Amount
from ..instance import Instance
from .derived_images import list_derived_images, remove_derived_images
from .manifest import Blobs, read_image
from .untrusted import within_the_reserve


class LoadedImage(LedgerEntry):
    """The image, and those that were derived from it. They stay with a sandbox that is kept, until a cache prune."""

    def __init__(self, keys: LabelKeys, sandbox: str, name: str) -> None:
        self.keys = keys
        self.sandbox = sandbox
        self.name = name
        self.is_loading = True

    def undo(self, engine: Engine, seconds: float) -> Outcome[None]:
        outcome, is_on_its_way = Outcome(None), bool(engine.settle("load-image"))
        engine = engine.cleanup_phase(seconds)
        try:
            if not self._is_held(engine):
                images = self._images(engine)
                removed = remove_derived_images(engine, self.keys, images)
                outcome.changed, outcome.remaining = bool(removed), [each for each in images if each not in removed]
                outcome.remaining += [Resource(IMAGE, "", self.name, {})] if is_on_its_way and not images else []
            outcome.confirm()
        except errors.EngineError as error:
            outcome.mark_unverified([error])
        return outcome

    def rescue(self, engine: Engine) -> None:
        """The watchdog removes the sandbox at the same time. It cannot get a load's reply, so it looks for that."""
        patience = Deadline(2 * engine.api_timeout)
        while not (patience.passed() or self._can_go(engine.cleanup_phase())):
            time.sleep(0.5)
        super().rescue(engine)

    def _can_go(self, engine: Engine) -> bool:
        return bool(not self.is_loading or image_calls.inspect(engine, self.name)) and not self._is_held(engine)

    def _is_held(self, engine: Engine) -> bool:
        return bool(list_labelled(engine, CONTAINER, self.keys.identity_labels(self.sandbox)))

    def _images(self, engine: Engine) -> list[Resource]:
        """Return them with each before the one that it was made from."""
        ours = list_derived_images(engine, self.keys)
        found = [each for each in ours if self.name in each.name.split()]
        for base in found:  # The list grows.
            found += [each for each in ours if each.labels.get(BASE_IMAGE_LABEL) == base.id]
        return found[::-1]


def load_pushed_image(
    engine: Engine, ledger: Ledger, instance: Instance, helper: Image, blobs: Blobs, digest: str, given: str, name: str
) -> None:
    """`given` is what the pipeline's file calls the image, and `name` what it is called on this host."""
    with within_the_reserve(engine, ledger, instance, helper, given) as watch:

        def check(unpacked: Amount) -> None:
            engine.check("load-image", given)
            watch.require_room(unpacked)

        try:
            image = read_image(blobs, digest, format_timestamp(time.time()))
            image.verify_layers(check)
        except errors.PreconditionFailed as error:
            raise errors.PreconditionFailed(f"The pushed image {quoted(given)} cannot be run: {error}.") from error
        ledger.add(entry := LoadedImage(ledger.keys, instance.sandbox_name, name))
        # The second label gives the image an id that no other job's has.
        labels = {ledger.keys.derived: "1", ledger.keys.instance: name}
        image_calls.load(engine.guarded_by(watch.check), name, image.archive(name, labels))
        entry.is_loading = False
        ledger.add(entry)
        if not image_calls.inspect(engine, name):
            raise errors.VerificationFailed(
                "load-image", given, 200, "the engine said that it was loaded, but lacks it"
            )
        watch.check(is_last=True)
