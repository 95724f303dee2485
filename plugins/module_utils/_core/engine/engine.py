# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Every call that the collection makes to the engine. Each raises an EngineError or Cancelled when it fails."""

from __future__ import annotations

import io
import json
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from ..._base import errors
from ..._base.units import parse_timestamp
from ..resources.objects import CONTAINER, IMAGE, NETWORK, VOLUME, Container, ExecState, Key, PathInfo, Resource
from ..runner import CallKind, Runner
from . import podman, replies, streams
from .call import Call
from .endpoint import HIGHEST_KNOWN_API

T = TypeVar("T")
U = TypeVar("U")
_WORKERS = 16
_STAT = "X-Docker-Container-Path-Stat"


class Engine(Runner):
    @property
    def traits(self) -> podman.EngineTraits:
        return self.endpoint.traits

    def connect(self) -> None:
        """Check that the engine is there, and learn its API version and traits. Only the first time makes a call."""

        def ask(call: Call) -> tuple[str, podman.EngineTraits]:
            # For /version, Podman asks the package manager about each of its programs, which can take seconds.
            headers = call.request("GET", "/_ping", versioned=bool(self.endpoint.version)).headers
            return "{}.{}".format(*min(_api_version(headers), HIGHEST_KNOWN_API)), podman.traits_of(headers)

        if not self.endpoint.connected:
            version, self.endpoint.traits = self.call("connect", self.endpoint.host, ask)
            self.endpoint.version = self.endpoint.version or version
            self.endpoint.connected = True

    def listing(self, kind: str, filters: dict[str, list[str]]) -> list[Resource]:
        """List the resources of one kind. Engines may return more than the filters ask for."""
        work: dict[str, Callable[[Call], list[Resource]]] = {
            CONTAINER: lambda call: replies.containers(call.client.containers(all=True, filters=filters)),
            VOLUME: lambda call: replies.volumes(call.client.volumes(filters=filters)),
            NETWORK: lambda call: replies.networks(call.client.networks(filters=filters)),
            IMAGE: lambda call: replies.images(call.client.images(all=True, filters=filters)),
        }
        listed = self.call(f"list-{kind}s", "", work[kind])
        # Docker lists these two kinds in another order each time, which would show in the report.
        return sorted(listed, key=lambda each: each.name) if kind in (VOLUME, NETWORK) else listed

    def remove(self, resource: Resource, anonymous_volumes: bool) -> None:
        is_live = resource.kind == CONTAINER and resource.state in ("running", "paused")
        if is_live and self.traits.removal_waits_for_stop:
            with suppress(errors.Refused):
                self.kill(resource)
        work: dict[str, Callable[[Call], None]] = {
            CONTAINER: lambda call: call.client.remove_container(resource.id, v=anonymous_volumes, force=True),
            VOLUME: lambda call: call.client.remove_volume(resource.id),
            NETWORK: lambda call: call.client.remove_network(resource.id),
            IMAGE: lambda call: call.client.remove_image(resource.id, noprune=True),  # Its parent is not ours.
        }
        self.call(f"remove-{resource.kind}", resource.name, work[resource.kind])

    def inspect_volume(self, volume: Resource, op: str) -> Resource:
        """Return the volume that has this name now. Podman may return one whose name only starts with it."""
        return self.call(op, volume.name, lambda call: replies.volume(call.client.inspect_volume(volume.id)))

    def inspect(self, container: Resource) -> Container:
        return self.call(
            "inspect-container",
            container.name,
            lambda call: replies.container(call.client.inspect_container(container.id)),
        )

    def layer_size(self, container: Resource) -> int:
        """Return the bytes that the container has added to its root file system. The engine reads every file for it."""

        def ask(call: Call) -> int:
            reply = call.request("GET", f"/containers/{container.id}/json", params={"size": "1"}).json()
            return replies.require_type(reply.get("SizeRw", 0), int)

        return self.call("measure-disk", container.name, ask, CallKind.SLOW)

    def anonymous_since(self, container: Resource, volume: str) -> float | None:
        """Return when an anonymous volume was made, or None for a named one. Only Podman has this call."""

        def ask(call: Call) -> float | None:
            reply = call.request("GET", f"/libpod/volumes/{volume}/json").json()
            return parse_timestamp(reply["CreatedAt"]) if reply.get("Anonymous") else None

        return self.call("inspect-container", container.name, ask)

    def start(self, container: Resource) -> None:
        def has_run(engine: Engine) -> bool:
            now = engine.inspect(container)
            return now.alive or (container.never_started and not now.resource.never_started)

        self.call("start-container", container.name, lambda call: call.client.start(container.id), has_acted=has_run)

    def wait(self, container: Resource) -> None:
        """Wait until the engine says that the container has ended. Only an inspect tells how it ended."""
        self.call("wait-container", container.name, lambda call: call.client.wait(container.id), CallKind.SLOW)

    def stop(self, container: Resource) -> None:
        self.call("stop-container", container.name, lambda call: call.client.stop(container.id, timeout=0))

    def kill(self, container: Resource) -> None:
        self.call("stop-container", container.name, lambda call: call.client.kill(container.id))

    def create_exec(
        self, container: Resource, argv: list[str], env: dict[str, str], user: str, workdir: str, stdin: bool
    ) -> str:
        options = {"environment": env, "user": user, "workdir": workdir, "stdin": stdin}

        def create(call: Call) -> str:
            reply = call.client.exec_create(container.id, argv, detach_keys=podman.DETACH_KEYS, **options)
            return replies.identifier(reply["Id"])

        return self.call("create-exec", container.name, create)

    def run_exec(self, container: Resource, exec_id: str, stdin: bytes | None, sink: streams.Sink) -> None:
        """Start the command, and pass its output to `sink`. The output can end before the command does."""

        def run(call: Call) -> None:
            upgrade = {"Connection": "Upgrade", "Upgrade": "tcp"}
            call.request("POST", f"/exec/{exec_id}/start", json={"Tty": False}, headers=upgrade, stream=True)
            streams.pump_exec_stream(call, stdin, sink)

        self.call("start-exec", container.name, run, CallKind.STREAM)

    def inspect_exec(self, container: Resource, exec_id: str) -> ExecState:
        return self.call(
            "inspect-exec", container.name, lambda call: replies.exec_state(call.client.exec_inspect(exec_id))
        )

    def ran_out_of_memory(self, container: Resource, since: float, linger: float) -> bool:
        """Whether the engine logged a memory kill from `since` until `linger` seconds from now."""
        filters = json.dumps({"container": [container.id], "event": ["oom"]})
        params = {"since": f"{since:.9f}", "until": f"{time.time() + linger:.9f}", "filters": filters}

        def ask(call: Call) -> bool:
            events = call.request("GET", "/events", params=params).content.splitlines()
            return any(json.loads(event)["Action"] == "oom" for event in events)

        return self.call("list-events", container.name, ask)

    def engine_api(self) -> tuple[int, ...]:
        """Return the engine's own API version, whichever version this task uses."""
        return self.call("inspect-host", "", lambda call: _api_version(call.request("GET", "/_ping").headers))

    def _info(self, read: Callable[[Any], T]) -> T:
        """Read a fact about the host. Those that we read do not change, so one answer serves the whole task."""

        def ask(call: Call) -> T:
            self.endpoint.info = call.client.info()
            return read(self.endpoint.info)

        with suppress(LookupError, TypeError, AttributeError):  # There is no answer yet, or the call has to report it.
            return read(self.endpoint.info)
        return self.call("inspect-host", "", ask)

    def cpu_count(self) -> int:
        return self._info(lambda info: replies.require_type(info["NCPU"], int))

    def total_memory(self) -> int:
        return self._info(lambda info: replies.require_type(info["MemTotal"], int))

    def has_user_namespace(self) -> bool:
        marks = ("name=userns", "name=rootless")
        return self._info(lambda info: any(each.partition(",")[0] in marks for each in info["SecurityOptions"] or []))

    def data_directory(self) -> str:
        return self._info(lambda info: replies.require_type(info["DockerRootDir"], str))

    def disk_usage(self) -> dict[Key, int]:
        """Return the bytes of each volume, image and container's own layer. The engine reads every file for it."""
        return self.call("measure-disk", "", lambda call: replies.sizes(call.client.df()), CallKind.SLOW)

    def create_volume(self, name: str, labels: dict[str, str], quota: int | None = None) -> Resource:
        """Create a volume, or return the one that has the name. The quota is dropped if the engine has no quotas."""

        def create(call: Call) -> Resource:
            options = podman.quota_options(self.traits, quota) if quota else None
            return replies.volume(call.client.create_volume(name, driver_opts=options, labels=labels))

        try:
            return self._create(VOLUME, name, create)
        except errors.Refused as error:
            if quota and "quota" in error.message.lower():
                return self.create_volume(name, labels)
            if not podman.lost_race_for_volume(error):
                raise
        return self._create(VOLUME, name, create)

    def create_network(self, name: str, labels: dict[str, str]) -> Resource:
        def create(call: Call) -> Resource:
            reply = call.client.create_network(name, driver="bridge", labels=labels)
            return Resource(NETWORK, replies.identifier(reply["Id"]), name, labels)

        return self._create(NETWORK, name, create)

    def create_container(self, name: str, config: dict[str, Any]) -> Resource:
        def create(call: Call) -> Resource:
            sent = podman.without_host_secrets(config) if self.traits.mounts_host_secrets else config
            sent = podman.with_attainable_limits(sent) if self.traits.adds_own_ulimits else sent
            reply = call.client.create_container_from_config(
                sent if self.traits.honours_no_copy else podman.with_no_copy_binds(sent), name
            )
            return Resource(CONTAINER, replies.identifier(reply["Id"]), name, config["Labels"])

        return self._create(CONTAINER, name, create)

    def _create(self, kind: str, name: str, create: Callable[[Call], Resource]) -> Resource:
        def is_listed(engine: Engine) -> bool:
            return any(each.name == name for each in engine.listing(kind, {"name": [name]}))

        return self.call(f"create-{kind}", name, create, has_acted=is_listed)

    def disconnect(self, container: Resource, network: str) -> None:
        self.call(
            "disconnect-network",
            network,
            lambda call: call.client.disconnect_container_from_network(container.id, network, force=True),
        )

    def logs(self, container: Resource) -> str:
        """Return the last lines that the container's main process wrote."""

        def read(call: Call) -> str:
            return replies.require_type(call.client.logs(container.id, tail=40), bytes).decode(errors="replace")

        return self.call("read-logs", container.name, read)

    def read_log(self, container: Resource, sink: streams.Sink) -> None:
        """Pass the container's whole log to `sink`."""

        def read(call: Call) -> None:
            call.request("GET", f"/containers/{container.id}/logs", params={"stdout": 1, "stderr": 1}, stream=True)
            streams.pump_log(call, sink)

        self.call("read-logs", container.name, read)

    def stat(self, container: Resource, path: str) -> PathInfo | None:
        """Describe the path without following a link, or return None if it is missing."""
        patterns = self.traits.archive_paths_are_patterns

        def ask(call: Call) -> PathInfo:
            try:
                _archive(call, "HEAD", container, podman.lstat_pattern(path) if patterns else path)
            except errors.Refused:
                if _STAT not in call.response.headers:  # Podman refuses a dangling link, but sends the header.
                    raise
            return replies.path_info(call.response.headers[_STAT], tells_targets=not patterns)

        return errors.unless_missing(lambda: self.call("stat-path", path, ask))

    def put_archive(self, container: Resource, path: str, chunks: Iterable[bytes]) -> None:
        def put(call: Call) -> None:
            # Without the first flag, a file would replace a directory of its name and all that is in it.
            flags = {"noOverwriteDirNonDir": "true", "copyUIDGID": "false"}
            _archive(call, "PUT", container, path, flags, data=streams.upload(call, chunks))

        self.call("put-archive", container.name, put, CallKind.SLOW)

    def get_archive(self, container: Resource, path: str, read: Callable[[io.BufferedReader], T]) -> T:
        def get(call: Call) -> T:
            # The engine would otherwise gzip, which is many times slower.
            asked = podman.literal_pattern(path) if self.traits.archive_paths_are_patterns else path
            _archive(call, "GET", container, asked, headers={"Accept-Encoding": "identity"}, stream=True)
            return read(streams.download(call))

        return self.call("get-archive", path, get, CallKind.STREAM)


def _api_version(ping_headers: Any) -> tuple[int, int]:
    major, minor = map(int, ping_headers["Api-Version"].split("."))
    return major, minor


def _archive(call: Call, method: str, container: Resource, path: str, flags: Any = (), **options: Any) -> Any:
    params = {"path": path.encode(errors="surrogateescape"), **dict(flags)}
    return call.request(method, f"/containers/{container.id}/archive", params=params, **options)


def in_parallel(work: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Map `work` over the items in threads. They cannot hang, because every engine call has a deadline."""
    if len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(_WORKERS) as pool:
        return list(pool.map(work, items))
