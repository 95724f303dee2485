# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gets the image that a container is to be made from."""

from __future__ import annotations

from typing import Any

from .._engine.engine import Engine
from .._errors import PreconditionFailed, VerificationFailed
from .._network import proxy
from .._report.outcome import Outcome
from .._resources.objects import Image
from .._resources.workspace import WORKSPACE, is_under
from .._text.display import quoted


def obtain_image(engine: Engine, name: str, pull: str, outcome: Outcome[Any]) -> Image:
    """Return the image, after a pull if one is due. A pull that brings something new marks `outcome` as changed."""
    before = present_image(engine, name, pull)
    if before and (pull != "always" or name == proxy.DEFAULT_IMAGE):
        return before
    engine.pull(name)
    outcome.changed |= before is None
    if (after := present_image(engine, name, pull)) is None:
        raise VerificationFailed("pull-image", name, 200, "the engine said that it was pulled, but does not have it")
    outcome.changed |= after != before
    return after


def present_image(engine: Engine, name: str, pull: str) -> Image | None:
    """Return the image, or None if it has yet to be pulled. Raise if it cannot be pulled or cannot hold a sandbox."""
    image = engine.image(name)
    if image is None and name == proxy.DEFAULT_IMAGE:
        raise PreconditionFailed(
            f"allow needs the image {name}, which is not on this host. "
            "Build it with: ansible-playbook buildhost.sandbox.proxy_image -i INVENTORY"
        )
    if image is None and pull == "never":
        raise PreconditionFailed(f"The image {name} is not on this host, and pull is never.")
    for path in image.volumes if image else []:
        if is_under(path, WORKSPACE) and path.rstrip("/") != WORKSPACE:
            raise PreconditionFailed(
                f"The image {name} cannot hold a sandbox: its VOLUME {quoted(path)} would hide the workspace."
            )
    return image
