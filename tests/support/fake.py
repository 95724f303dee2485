"""A stateful fake engine that speaks enough of Docker's API for teardown. tests/conformance keeps it honest."""

import json
import re
import secrets
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

from .engines import Engine

API_VERSION = "1.41"


class Refusal(Exception):
    pass


class Fake(Engine):
    def __init__(self, path):
        super().__init__(path)
        self.containers, self.volumes, self.networks = {}, {}, {}
        self.clock_offset = 0  # Added to the birth time of what is made next.
        self._lock = threading.Lock()
        self._server = _Server(self.socket, _Handler)
        self._server.fake = self

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def handle(self, call, query, body):
        routes = {
            "GET /_ping": lambda: "OK",
            "GET /version": lambda: {"ApiVersion": API_VERSION},
            "GET /containers/json": lambda: _filtered(self.containers, query),
            "GET /volumes": lambda: {"Volumes": _filtered(self.volumes, query), "Warnings": None},
            "GET /images/json": list,
            "GET /networks": lambda: _filtered(self.networks, query),
            "POST /containers/create": lambda: self._create_container(query["name"], body),
            "POST /volumes/create": lambda: self._create_volume(body["Name"], body.get("Labels")),
            "POST /networks/create": lambda: self._create_network(body),
            "GET /containers/(.+)/json": self._inspect,
            "POST /containers/(.+)/start": lambda ref: _find(self.containers, ref).update(State="running"),
            "POST /containers/(.+)/(?:stop|kill)": lambda ref: _find(self.containers, ref).update(State="exited"),
            "DELETE /containers/(.+)": lambda ref: self._remove_container(ref, query),
            "GET /volumes/(.+)": lambda name: _find(self.volumes, name),
            "DELETE /volumes/(.+)": self._remove_volume,
            "DELETE /networks/(.+)": self._remove_network,
        }
        for pattern, route in routes.items():
            if match := re.fullmatch(pattern, call):
                with self._lock:
                    reply = route(*match.groups())
                    return (204, b"") if reply is None else (200, json.dumps(reply).encode())
        raise Refusal(501, f"the fake has no {call}")

    def _stamp(self, seconds=None):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds or time.time() + self.clock_offset))

    def _create_volume(self, name, labels):
        return self.volumes.setdefault(name, {"Name": name, "Labels": labels, "CreatedAt": self._stamp()})

    def _create_network(self, body):
        key = secrets.token_hex(32)
        self.networks[key] = {"Id": key, "Name": body["Name"], "Labels": body.get("Labels"), "Created": self._stamp()}
        return {"Id": key}

    def _create_container(self, name, body):
        host, key = body["HostConfig"], secrets.token_hex(32)
        named = {path: volume for volume, path, *_ in (bind.split(":") for bind in host.get("Binds") or [])}
        anonymous = {path: secrets.token_hex(32) for path in body.get("Volumes") or {} if path not in named}
        mounts = [
            {"Type": "volume", "Name": self._create_volume(volume, None)["Name"], "Destination": path, "RW": True}
            for path, volume in {**named, **anonymous}.items()
        ]
        network = host["NetworkMode"]
        self.containers[key] = {
            "Id": key,
            "Names": [f"/{name}"],
            "Image": body["Image"],
            "Labels": body.get("Labels") or {},
            "Created": int(time.time() + self.clock_offset),
            "State": "created",
            "Mounts": mounts,
            "HostConfig": host,
            "NetworkSettings": {"Networks": {network: {"NetworkID": ""}}},
            "anonymous": list(anonymous.values()),
        }
        return {"Id": key}

    def _inspect(self, ref):
        found = _find(self.containers, ref)
        state = {"Status": found["State"], "Running": found["State"] == "running", "ExitCode": 0}
        return {
            **found,
            "Created": self._stamp(found["Created"]),
            "Name": found["Names"][0],
            "State": state,
            "Config": {"Labels": found["Labels"]},
        }

    def _remove_container(self, ref, query):
        found = _find(self.containers, ref)
        if found["State"] == "running" and query.get("force") != "True":
            raise Refusal(409, "You cannot remove a running container")
        del self.containers[found["Id"]]
        for name in found["anonymous"] if query.get("v") == "True" else []:
            with suppress(Refusal):
                self._remove_volume(name)

    def _remove_volume(self, name):
        _find(self.volumes, name)
        users = [key for key, each in self.containers.items() if any(m["Name"] == name for m in each["Mounts"])]
        if users:
            raise Refusal(409, f"remove {name}: volume is in use - [{', '.join(users)}]")
        del self.volumes[name]

    def _remove_network(self, ref):
        found = _find(self.networks, ref)
        for each in self.containers.values():
            if each["State"] == "running" and found["Name"] in each["NetworkSettings"]["Networks"]:
                raise Refusal(403, f"error while removing network: network {found['Name']} has active endpoints")
        del self.networks[found["Id"]]


def _find(objects, ref):
    for key, each in objects.items():
        if ref in (key, each.get("Name")) or f"/{ref}" in each.get("Names", []):
            return each
    raise Refusal(404, f"No such object: {ref}")


def _filtered(objects, query):
    wanted = json.loads(query.get("filters") or "{}").get("label", [])
    pairs = {tuple(label.split("=", 1)) for label in wanted}
    return [each for each in objects.values() if pairs <= (each["Labels"] or {}).items()]


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        call = f"{self.command} {unquote(re.sub(r'^/v[0-9.]+', '', url.path))}"
        try:
            status, reply = self.server.fake.handle(call, dict(parse_qsl(url.query)), body)
        except Refusal as refusal:
            status, reply = refusal.args[0], json.dumps({"message": refusal.args[1]}).encode()
        with suppress(OSError):
            head = f"HTTP/1.0 {status} Fake\r\nApi-Version: {API_VERSION}\r\nContent-Length: {len(reply)}\r\n\r\n"
            self.wfile.write(head.encode() + reply)

    do_GET = do_POST = do_DELETE = _serve
