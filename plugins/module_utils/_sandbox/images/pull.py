# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gets the image that a container is made from, as `pull` and `registry_auth` say. No message quotes a login."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from ..._base import scalars
from ..._base.errors import BadInput, PreconditionFailed, Refused, UnfitHost, VerificationFailed
from ..._base.scalars import Params, Spec
from ..._base.text.display import quoted
from ..._base.workspace import WORKSPACE, is_under
from ..._core.engine import image_calls
from ..._core.engine.engine import Engine
from ..._core.report.outcome import Outcome
from ..._core.resources.objects import Image
from ..network import proxy_spec
from .names import DOCKER_HUB, DOCKER_IMAGE, PULLED, PUSHED, canonical_registry, parse_image_name

# For each image that no registry has: what needs it, and the playbook that builds it.
_BUILT_ON_THE_HOST = {
    proxy_spec.DEFAULT_IMAGE: ("allow needs the image {}, and so do git and trust_image: false", "proxy_image"),
    DOCKER_IMAGE: ("docker needs the image {}", "docker_image"),
}
_PAUSES_BETWEEN_PULLS = (1, 5)
_TEMPORARY_ERROR = re.compile(
    r"too ?many ?requests|connection reset|\bEOF\b|(handshake|i/o) timeout|status:? 50[234]", re.I
)
_REGISTRY = re.compile(r"(?:https?://)?((?:[\w.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?)(?:/v[12])?/?")
_LOGIN: Spec = {"registry": {"type": "raw"}, "username": {"type": "raw"}, "password": {"type": "raw", "no_log": False}}
PULL: Spec = {
    "pull": {"type": "str", "default": "missing", "choices": ["missing", "never", "always"]},
    "registry_auth": {"type": "list", "elements": "dict", "default": [], "options": _LOGIN},
}


class Login(NamedTuple):
    registry: str
    username: str
    password: str


class Pull(NamedTuple):
    when: str  # missing, never or always.
    logins: tuple[Login, ...] = ()
    public_only: Collection[str] = ()  # A pipeline's file gets these images only if anyone could pull them.
    may_have_moved: Collection[str] = ()  # An earlier job of the pipeline may have pushed to these names.

    def is_due(self, image: str) -> bool:
        """Whether to pull an image that the host has."""
        is_wanted = self.when == "always" or (self.when == "missing" and image in self.may_have_moved)
        return is_wanted and image not in _BUILT_ON_THE_HOST and not image.startswith(f"{PUSHED}:")

    def login_for(self, image: str) -> dict[str, str] | None:
        registry = parse_image_name(image).registry
        for login in (each for each in self.logins if each.registry == registry):
            return {"username": login.username, "password": login.password, "serveraddress": registry}
        return None


def obtain_image(engine: Engine, name: str, pull: Pull, outcome: Outcome[Any]) -> Image:
    """Return the image, after a pull if one is due. A pull that brings something new marks `outcome` as changed."""
    before = present_image(engine, name, pull)
    if before and not pull.is_due(name):
        return before
    after = pull_image(engine, name, pull, pull.login_for(name))
    outcome.changed |= not before or after.id != before.id
    return after


def pull_image(engine: Engine, name: str, pull: Pull, login: dict[str, str] | None) -> Image:
    # Podman would try a short name at each registry of its search list, and hand each of them the login.
    is_short = login and login.get("serveraddress") == DOCKER_HUB and DOCKER_HUB not in name.partition("/")[0]
    _pull_with_retries(engine, f"{DOCKER_HUB}/{name}" if is_short else name, login)
    if (image := present_image(engine, name, pull)) is None:
        raise VerificationFailed("pull-image", name, 200, "the engine said that it was pulled, but does not have it")
    return image


def _pull_with_retries(engine: Engine, name: str, login: dict[str, str] | None) -> None:
    for pause in _PAUSES_BETWEEN_PULLS:
        try:
            return image_calls.pull(engine, name, login)
        except Refused as error:
            if not _TEMPORARY_ERROR.search(error.message) or engine.deadline.left() < 2 * pause:
                raise
        engine.pause(pause)
    return image_calls.pull(engine, name, login)


def present_image(engine: Engine, name: str, pull: Pull) -> Image | None:
    """Return the image, or None if it has yet to be pulled. Raise if it cannot be pulled or cannot hold a sandbox."""
    image = image_calls.inspect(engine, name)
    if image and _only_resembles(image, name):
        image = None
    if image is None and name in _BUILT_ON_THE_HOST:
        need, playbook = _BUILT_ON_THE_HOST[name]
        raise UnfitHost(
            f"{need.format(name)}, but it is not on this host. "
            f"Build it with: ansible-playbook buildhost.sandbox.{playbook} -i INVENTORY"
        )
    if image is None and pull.when == "never":
        raise PreconditionFailed(f"The image {name} is not on this host, and pull is never.")
    for path in image.volumes if image else []:
        if is_under(path, WORKSPACE) and path.rstrip("/") != WORKSPACE:
            raise PreconditionFailed(
                f"The image {name} cannot hold a sandbox: its VOLUME {quoted(path)} would hide the workspace."
            )
    return image


def _only_resembles(image: Image, name: str) -> bool:
    """For debian:12, Podman may answer with a stranger's quay.io/someone/debian:12."""
    is_a_strangers = any(tag.startswith(f"{PULLED}:") for tag in image.tags)
    is_its_id = len(name) >= 12 and image.id.startswith(name.removeprefix("sha256:"))
    return (
        is_a_strangers
        and not is_its_id
        and parse_image_name(name) not in map(parse_image_name, (*image.tags, *image.digests))
    )


def read_pull(params: Params) -> Pull:
    return Pull(params["pull"], tuple(scalars.each_entry("registry_auth", params["registry_auth"], _login)))


def _login(given: Params) -> Login:
    registry, username, password = (scalars.require_nonempty(key, given[key]).rstrip("\r\n") for key in _LOGIN)
    if not (match := _REGISTRY.fullmatch(registry.strip().lower())):
        raise BadInput("registry must look like registry.example.org or registry.example.org:5000, with no path.")
    return Login(canonical_registry(match[1]), username, password)
