# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gets the images of a sandbox with trust_image: false. A stranger may have chosen them, and their size."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..._base import errors, units
from ..._base.text.display import quoted
from ..._core.engine import image_calls
from ..._core.engine.deadline import Deadline
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.report.outcome import Outcome
from ..._core.resources.labels import LabelKeys
from ..._core.resources.objects import IMAGE, Image
from ..container import lease, meter
from ..container.container_spec import ContainerSpec, Limits
from ..container.inside import start_and_await
from ..container.temporary import TemporaryContainer
from ..disk.space import Amount, Headroom, free, reserve
from ..instance import Instance
from ..sandbox_spec import SandboxSpec
from . import pulled
from .names import PULLED, parse_image_name
from .pull import obtain_image, present_image, pull_image

MOST_VOLUMES = 20  # The engine copies a part of the image into each.
_HAS_TOOLS = "buildhost.sandbox.proxy.tools"  # The label of a helper image that has a static BusyBox.
_BETWEEN_LOOKS = 0.05


def obtain_untrusted_images(
    engine: Engine, ledger: Ledger, instance: Instance, spec: SandboxSpec, outcome: Outcome[Any]
) -> dict[str, Image]:
    helper = obtain_image(engine, spec.proxy.image, spec.pull, outcome)
    if not helper.labels.get(_HAS_TOOLS):
        raise errors.UnfitHost(
            f"An image that is not trusted needs a newer {spec.proxy.image} than this host has. "
            "Rebuild it with: ansible-playbook buildhost.sandbox.proxy_image -i INVENTORY"
        )
    images, keys = {spec.proxy.image: helper}, ledger.keys
    if spec.docker:  # Like the proxy's image, it is the operator's choice.
        images[spec.docker.image] = obtain_image(engine, spec.docker.image, spec.pull, outcome)
    for given in (each for each in spec.image_names if each not in images):
        must_be_public = given in spec.pull.public_only
        name = str(parse_image_name(given)) if must_be_public else given
        before = image = present_image(engine, name, spec.pull)
        is_ours = not before or pulled.is_marked(keys, before, name)
        is_pinned = "@" in name
        if must_be_public and (is_pinned or not is_ours):
            _require_public(engine, name, before)
        is_due = (is_ours and not is_pinned) if must_be_public else spec.pull.is_due(name)
        if not image or is_due:
            with within_the_reserve(engine, ledger, instance, helper, name) as watch:
                image = _pull_and_mark(
                    engine, keys, name, spec, watch.check, must_be_public=must_be_public, is_ours=is_ours
                )
            outcome.changed |= not before or before.id != image.id
        if len(image.volumes) > MOST_VOLUMES:
            raise errors.PreconditionFailed(f"The image {name} has more than {MOST_VOLUMES} volumes.")
        images[given] = image
    return images


def _pull_and_mark(
    engine: Engine,
    keys: LabelKeys,
    name: str,
    spec: SandboxSpec,
    check: Callable[..., None],
    *,
    must_be_public: bool,
    is_ours: bool,
) -> Image:
    """An image that the host has had under another name is not ours to remove, so it gets no mark."""
    others = {each.id for each in engine.listing(IMAGE, {}) if f"{PULLED}:" not in each.name}
    try:
        image = _pull(engine.guarded_by(check), name, spec, must_be_public)
        check(is_last=True)
    except errors.EngineDiskLow:  # The pull may have ended between two looks.
        engine = engine.cleanup_phase()
        if is_ours and (found := image_calls.inspect(engine, name)) and found.id not in others:
            pulled.mark(engine, keys, found, name)
            unused = pulled.unused_pulled_images(engine, keys, lambda _: True)
            pulled.remove_pulled_images(engine, keys, [each for each in unused if each.id == found.id])
        raise
    if is_ours and image.id not in others:
        pulled.mark(engine.cleanup_phase(), keys, image, name)
    return image


def _pull(engine: Engine, name: str, spec: SandboxSpec, must_be_public: bool) -> Image:
    if not must_be_public:
        return pull_image(engine, name, spec.pull, spec.pull.login_for(name))
    try:
        return pull_image(engine, name, spec.pull, image_calls.no_login(engine))
    except errors.Refused as refusal:
        raise _not_public(name, refusal.message) from refusal


def _require_public(engine: Engine, name: str, local: Image | None) -> None:
    """Ask the registry for what the host has. A pull would move the operator's tag, or be answered from a cache."""
    wanted = parse_image_name(name)
    known = [each for each in map(parse_image_name, local.digests if local else []) if each[:2] == wanted[:2]]
    words = "it has not come from its registry"
    for each in [wanted] if "@" in name else known:
        try:
            if local or engine.traits.tells_remote_manifests:
                image_calls.fetch_manifest(engine, str(each))
            return
        except errors.Refused as refusal:
            words = refusal.message
    raise _not_public(name, words)


def _not_public(name: str, words: str) -> errors.PreconditionFailed:
    return errors.PreconditionFailed(
        f"The image {quoted(name)} is not one that anyone can pull: {words.rstrip('.')}. "
        "To let the file use a private or local image, add a pattern for it to sandbox_pipeline_images."
    )


class ReserveWatch:
    """Raises once an image that is arriving leaves the images' file system low."""

    def __init__(self, space: Callable[[], meter.Space], name: str) -> None:
        first = space()
        self._space = space
        self._name = name
        self._headroom, self._next_look = Headroom(first), Deadline(0)
        self._room = Amount(*map(operator.sub, free(first), reserve(first)))

    def check(self, *, is_last: bool = False) -> None:
        if is_last or self._next_look.passed():
            self._headroom.update(self._space(), is_stop_slow=not is_last)
            self._next_look = Deadline(_BETWEEN_LOOKS)
            if self._headroom.is_low:
                raise self._too_large()

    def require_room(self, wanted: Amount) -> None:
        if any(map(operator.gt, wanted, self._room)):
            raise self._too_large()

    def _too_large(self) -> errors.EngineDiskLow:
        return errors.EngineDiskLow(
            f"The image {self._name} is too large for the engine's disk, so its pull was stopped. "
            "`docker system df` shows what is on the disk."
        )


@contextmanager
def within_the_reserve(
    engine: Engine, ledger: Ledger, instance: Instance, helper: Image, name: str
) -> Iterator[ReserveWatch]:
    """The watch looks through a container, whose root is on the images' file system."""
    labels = instance.labels(engine.deadline.left() + engine.api_timeout)
    command = lease.keeper_command(ledger.keys.expiry(labels) or 0)
    spec = ContainerSpec("space", helper.id, lease.KEEPER_USER, {}, Limits(64 * units.MIB, 1, 64), command=command)
    with TemporaryContainer(engine, ledger, labels, "space") as temporary:
        created = temporary.create_hardened(spec, Init=True)
        container, _ = start_and_await(engine, created, "The container that watches the disk", "")

        def space() -> meter.Space:
            if not (found := meter.free_space(engine, container, ["/"], engine.api_timeout).get("/")):
                engine.raise_if_cancelled()
                raise errors.OutOfDisk(f"The disk could not be watched during the pull of {name}.")
            return found

        yield ReserveWatch(space, name)
