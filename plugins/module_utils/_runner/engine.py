# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Every call that the collection makes to the engine. Each raises an EngineError or Cancelled when it fails."""

from __future__ import annotations

import io
import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from .._values.errors import Refused, is_missing
from .._values.frames import Frames
from .._values.objects import CONTAINER, NETWORK, VOLUME, Container, ExecState, Image, PathInfo, Thing
from .._values.units import moment
from . import replies, streams
from .call import Call
from .runner import Pace, Runner

T = TypeVar("T")

# Podman reads its detach keys out of stdin and then reports exit 0. It has no setting for "none".
_DETACH_KEYS = "ctrl-^,ctrl-_,ctrl-],ctrl-^,ctrl-\\,ctrl-_,ctrl-^,ctrl-],ctrl-_,ctrl-\\,ctrl-],ctrl-^"


class Engine(Runner):
    def connect(self) -> None:
        """Finds out that the engine is there, and which API it speaks. Only the first time is a call."""

        def ask(call: Call) -> tuple[str, bool]:
            reply = call.client.version(api_version=bool(self.endpoint.version))
            podman = any("podman" in part["Name"].lower() for part in reply.get("Components") or [])
            return replies.identifier(reply["ApiVersion"]), podman

        if not self.endpoint.connected:
            version, self.endpoint.podman = self._call("connect", self.endpoint.host, ask)
            self.endpoint.version = self.endpoint.version or version
            self.endpoint.connected = True

    def listing(self, kind: str, filters: dict[str, list[str]]) -> list[Thing]:
        """Engines may return more than the filters ask for."""
        work: dict[str, Callable[[Call], list[Thing]]] = {
            CONTAINER: lambda call: replies.containers(call.client.containers(all=True, filters=filters)),
            VOLUME: lambda call: replies.volumes(call.client.volumes(filters=filters)),
            NETWORK: lambda call: replies.networks(call.client.networks(filters=filters)),
        }
        return self._call(f"list-{kind}s", "", work[kind])

    def remove(self, thing: Thing, anonymous_volumes: bool) -> None:
        if thing.kind == CONTAINER and self.endpoint.podman and thing.state in ("running", "paused"):
            with suppress(Refused):  # Podman's forced removal would first wait out the stop grace.
                self.kill(thing)
        work: dict[str, Callable[[Call], None]] = {
            CONTAINER: lambda call: call.client.remove_container(thing.id, v=anonymous_volumes, force=True),
            VOLUME: lambda call: call.client.remove_volume(thing.id),
            NETWORK: lambda call: call.client.remove_network(thing.id),
        }
        self._call(f"remove-{thing.kind}", thing.name, work[thing.kind])

    def volume_to_remove(self, volume: Thing) -> Thing:
        """Whichever volume answers to its name now. For Podman, that can be one whose name only starts so."""
        return self._call(
            "remove-volume", volume.name, lambda call: replies.volume(call.client.inspect_volume(volume.id))
        )

    def inspect(self, container: Thing) -> Container:
        return self._call(
            "inspect-container",
            container.name,
            lambda call: replies.container(call.client.inspect_container(container.id)),
        )

    def anonymous_since(self, container: Thing, volume: str) -> float | None:
        """For Podman only: when the volume was made, if it is an anonymous one."""

        def ask(call: Call) -> float | None:
            reply = call.request("GET", f"/libpod/volumes/{volume}/json").json()
            return moment(reply["CreatedAt"]) if reply.get("Anonymous") else None

        return self._call("inspect-container", container.name, ask)

    def start(self, container: Thing) -> None:
        self._call("start-container", container.name, lambda call: call.client.start(container.id))

    def stop(self, container: Thing) -> None:
        self._call("stop-container", container.name, lambda call: call.client.stop(container.id, timeout=0))

    def kill(self, container: Thing) -> None:
        self._call("stop-container", container.name, lambda call: call.client.kill(container.id))

    def create_exec(self, container: Thing, config: dict[str, Any]) -> str:
        body = {**config, "AttachStdout": True, "AttachStderr": True, "Tty": False, "DetachKeys": _DETACH_KEYS}

        def create(call: Call) -> str:
            return replies.identifier(call.request("POST", f"/containers/{container.id}/exec", json=body).json()["Id"])

        return self._call("create-exec", container.name, create)

    def run_exec(self, container: Thing, exec_id: str, stdin: bytes | None, sink: streams.Sink) -> None:
        """Returns when the output ends, which does not prove that the command has."""

        def run(call: Call) -> None:
            upgrade = {"Connection": "Upgrade", "Upgrade": "tcp"}
            call.request("POST", f"/exec/{exec_id}/start", json={"Tty": False}, headers=upgrade, stream=True)
            streams.converse(call, stdin, sink)

        self._call("start-exec", container.name, run, Pace.STREAM)

    def inspect_exec(self, container: Thing, exec_id: str) -> ExecState:
        return self._call(
            "inspect-exec", container.name, lambda call: replies.exec_state(call.client.exec_inspect(exec_id))
        )

    def ran_out_of_memory(self, container: Thing, since: float, linger: float) -> bool:
        """Whether the engine logged a memory kill from `since` until `linger` seconds from now."""
        filters = json.dumps({"container": [container.id], "event": ["oom"]})
        params = {"since": f"{since:.9f}", "until": f"{time.time() + linger:.9f}", "filters": filters}

        def ask(call: Call) -> bool:
            events = call.request("GET", "/events", params=params).content.splitlines()
            return any(json.loads(event)["Action"] == "oom" for event in events)

        return self._call("list-events", container.name, ask)

    def cpu_count(self) -> int:
        return self._call("inspect-host", "", lambda call: replies.typed(call.client.info()["NCPU"], int))

    def image(self, name: str) -> Image | None:
        return _unless_missing(
            lambda: self._call("inspect-image", name, lambda call: replies.image(call.client.inspect_image(name)))
        )

    def pull(self, name: str) -> None:
        """The SDK adds the credentials from the host's Docker configuration."""

        def pull(call: Call) -> None:
            events = 0
            for event in call.client.pull(name, stream=True, decode=True):
                events += 1
                if event.get("error") or event.get("errorDetail"):
                    words = event.get("error") or event["errorDetail"]["message"]
                    raise Refused(call.op, name, call.response.status_code, words)
            if not events:
                raise ValueError("it does not say that anything was pulled")

        self._call("pull-image", name, pull, Pace.SLOW)

    def create_volume(self, name: str, labels: dict[str, str]) -> Thing:
        """If the name is taken, this returns the volume that has it, with that volume's labels."""
        return self._call(
            "create-volume", name, lambda call: replies.volume(call.client.create_volume(name, labels=labels))
        )

    def create_network(self, name: str, labels: dict[str, str]) -> Thing:
        def create(call: Call) -> Thing:
            reply = call.client.create_network(name, driver="bridge", labels=labels)
            return Thing(NETWORK, replies.identifier(reply["Id"]), name, labels)

        return self._call("create-network", name, create)

    def create_container(self, name: str, config: dict[str, Any]) -> Thing:
        def create(call: Call) -> Thing:
            reply = call.client.create_container_from_config(config, name)
            return Thing(CONTAINER, replies.identifier(reply["Id"]), name, config["Labels"])

        return self._call("create-container", name, create)

    def disconnect(self, container: Thing, network: str) -> None:
        self._call(
            "disconnect-network",
            network,
            lambda call: call.client.disconnect_container_from_network(container.id, network, force=True),
        )

    def logs(self, container: Thing) -> str:
        """The last lines from the container's main process."""

        def read(call: Call) -> str:
            reply = call.request(
                "GET", f"/containers/{container.id}/logs", params={"stdout": 1, "stderr": 1, "tail": 5}
            )
            return b"".join(payload for _, payload in Frames().feed(reply.content)).decode(errors="replace")

        return self._call("read-logs", container.name, read)

    def stat(self, container: Thing, path: str) -> PathInfo | None:
        def ask(call: Call) -> PathInfo:
            reply = _archive(call, "HEAD", container, path)
            return replies.path_info(reply.headers["X-Docker-Container-Path-Stat"])

        return _unless_missing(lambda: self._call("stat-path", path, ask))

    def put_archive(self, container: Thing, path: str, chunks: Iterable[bytes]) -> None:
        def put(call: Call) -> None:
            # Without the first flag, a file would replace a directory of its name and all that is in it.
            flags = {"noOverwriteDirNonDir": "true", "copyUIDGID": "false"}
            _archive(call, "PUT", container, path, flags, data=streams.upload(call, chunks))

        self._call("put-archive", container.name, put, Pace.SLOW)

    def get_archive(self, container: Thing, path: str, read: Callable[[io.BufferedReader], T]) -> T:
        def get(call: Call) -> T:
            # The engine would otherwise gzip, which is many times slower.
            _archive(call, "GET", container, path, headers={"Accept-Encoding": "identity"}, stream=True)
            return read(streams.download(call))

        return self._call("get-archive", path, get, Pace.STREAM)


def _archive(call: Call, method: str, container: Thing, path: str, flags: Any = (), **options: Any) -> Any:
    params = {"path": path.encode(errors="surrogateescape"), **dict(flags)}
    return call.request(method, f"/containers/{container.id}/archive", params=params, **options)


def _unless_missing(ask: Callable[[], T]) -> T | None:
    try:
        return ask()
    except Refused as error:
        if is_missing(error):
            return None
        raise
