# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The calls that get, make and inspect images. Only the modules that create a sandbox pack them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..._base import errors
from ..._base.units import parse_timestamp
from ..resources.objects import Image, Resource
from ..runner import CallKind
from . import replies, streams
from .call import Call
from .engine import Engine


def inspect(engine: Engine, name: str) -> Image | None:
    return errors.unless_missing(
        lambda: engine.call("inspect-image", name, lambda call: _parsed(call.client.inspect_image(name)))
    )


def pull(engine: Engine, name: str, login: dict[str, str] | None) -> None:
    """Pull the image. Without a login, the SDK takes one from the host's Docker configuration."""

    def read_events(call: Call) -> None:
        events = 0
        for event in call.client.pull(name, stream=True, decode=True, auth_config=login):
            events += 1
            _raise_reported_error(call, event)
        if not events:
            raise ValueError("it does not say that anything was pulled")

    engine.call("pull-image", name, read_events, CallKind.SLOW)


def no_login(engine: Engine) -> dict[str, str]:
    return {"username": "anonymous", "password": ""} if engine.traits.pulls_with_own_logins else {}


def fetch_manifest(engine: Engine, name: str) -> None:
    """Have the engine ask the registry for an image by its digest, with no login. Podman can only pull it."""
    if engine.traits.tells_remote_manifests:
        engine.call("pull-image", name, lambda call: call.client.inspect_distribution(name, {}), CallKind.SLOW)
    else:
        pull(engine, name, no_login(engine))


def load(engine: Engine, name: str, chunks: Iterable[bytes]) -> None:
    def send(call: Call) -> None:
        for event in call.client.load_image(streams.upload(call, chunks), quiet=True):
            _raise_reported_error(call, event)

    engine.call("load-image", name, send, CallKind.SLOW)


def tag(engine: Engine, image_id: str, repository: str, tag: str) -> None:
    engine.call("create-image", repository, lambda call: call.client.tag(image_id, repository, tag))


def commit(
    engine: Engine,
    container: Resource,
    name: str,
    labels: dict[str, str],
    instructions: Sequence[str],
    may_be_large: bool,
) -> None:
    """Make an image of the container, with these lines of a Dockerfile. The labels must need no quoting."""
    repository, _, tag = name.rpartition(":")
    changes = [*instructions, *(f'LABEL {key}="{value}"' for key, value in labels.items())]
    kind = CallKind.SLOW if may_be_large else CallKind.SHORT
    params = {"container": container.id, "repo": repository, "tag": tag, "pause": "false", "changes": changes}
    engine.call("create-image", name, lambda call: call.request("POST", "/commit", params=params, json={}), kind)


def _raise_reported_error(call: Call, event: Any) -> None:
    if event.get("error") or event.get("errorDetail"):
        words = event.get("error") or event["errorDetail"]["message"]
        raise errors.Refused(call.op, call.ref, call.response.status_code, words)


def _parsed(reply: Any) -> Image:
    config = reply["Config"] or {}
    return Image(
        reply["Id"].removeprefix("sha256:"),
        replies.variables(config.get("Env")),
        list(config.get("Volumes") or {}),
        replies.labels(config.get("Labels")),
        config.get("Entrypoint") or [],
        config.get("Cmd") or [],
        config.get("User") or "",
        config.get("WorkingDir") or "/",
        tuple(
            int(match[1]) for port in config.get("ExposedPorts") or {} if (match := re.fullmatch(r"(\d+)(/tcp)?", port))
        ),
        parse_timestamp(reply.get("Created")) or 0,
        tuple(reply.get("RepoDigests") or ()),
        tuple(reply.get("RepoTags") or ()),
    )
