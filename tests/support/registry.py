"""Debian's docker-registry, public or with a password, on loopback inside a private engine's network namespace."""

import base64
import json

from .machine import children, sh, wait_for
from .outside import ENGINE_HOST

ADDRESS = "localhost:5000"
OUTSIDE_ADDRESS = "registry.test:5443"
LOGIN = {"username": "builder", "password": "hunter2"}


class Registry:
    def __init__(self, engine, *, is_public=False):
        self.address = "localhost:5001" if is_public else ADDRESS
        self.directory = place = engine.directory / f"registry-{self.address[-4:]}"
        self._engine, self._client = engine, engine.client()
        place.mkdir()
        sh("htpasswd", "-Bbc", place / "accounts", *LOGIN.values())
        token = base64.b64encode(":".join(LOGIN.values()).encode()).decode()
        (place / "config.json").write_text(json.dumps({"auths": {ADDRESS: {"auth": token}}}))
        auth = {} if is_public else {"auth": {"htpasswd": {"realm": "test", "path": str(place / "accounts")}}}
        self.pid = self._serve("registry", http={"addr": self.address.replace("localhost", "127.0.0.1")}, **auth)

    def serve_outside(self, outside):
        """Has the same images served at OUTSIDE_ADDRESS too, with the outside's certificate."""
        tls = {"certificate": str(outside.site / "ca.pem"), "key": str(outside.directory / "key.pem")}
        self._serve("outside", http={"addr": OUTSIDE_ADDRESS.replace("registry.test", ENGINE_HOST), "tls": tls})
        self._engine.trust_registry(OUTSIDE_ADDRESS, outside.site / "ca.pem")

    def _serve(self, name, **settings):
        config, log = self.directory / f"{name}.yml", self.directory / f"{name}.log"
        storage = {"filesystem": {"rootdirectory": str(self.directory)}}
        config.write_text(json.dumps({"version": 0.1, "storage": storage, **settings}))
        server = self._engine.spawn("docker-registry", "serve", config, log=log)
        wait_for(lambda: "listening on" in log.read_text(), "the registry")
        (pid,) = children(server.pid)
        return pid

    def repositories(self):
        top = self.directory / "docker/registry/v2/repositories"
        return sorted(str(each.parent.relative_to(top)) for each in top.rglob("_manifests"))

    def publish(self, image, repository):
        """Moves an image from the engine to the registry, and returns its name there."""
        name = f"{self.address}/{repository}"
        self._client.tag(image, name, "latest")
        assert '"error' not in self._client.push(name, "latest", auth_config=LOGIN)
        self._client.remove_image(f"{name}:latest")
        self._client.remove_image(image)
        return name
