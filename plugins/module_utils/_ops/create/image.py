# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gets the image that a container is to be made from."""

from __future__ import annotations

from ..._engine.engine import Engine
from ..._model import proxy
from ..._model.errors import PreconditionFailed, VerificationFailed
from ..._model.resources import Image
from ..._model.workspace import WORKSPACE, is_under
from ..._text.display import quoted


def pull_policy(name: str, pull: str) -> str:
    return "never" if name == proxy.DEFAULT_IMAGE else pull


def present_image(engine: Engine, name: str, pull: str) -> Image | None:
    """The image as it is on the host. None if it is yet to be pulled."""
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


def pulled_image(engine: Engine, name: str, pull: str) -> Image:
    """The second look after a pull."""
    image = present_image(engine, name, pull)
    if image is None:
        raise VerificationFailed("pull-image", name, 200, "the engine said that it was pulled, but does not have it")
    return image
