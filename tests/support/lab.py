"""One test's corner of an engine: objects made by hand, independent looks, and modules to run."""

import secrets
import time
from contextlib import suppress

import docker

from .clocks import happens_before
from .machine import processes, wait_for
from .modules import run_module


def stamp(seconds_from_now):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds_from_now))


def names(briefs):
    return sorted(brief["name"] for brief in briefs)


class Lab:
    """Names are unique to the lab, so a shared engine is safe. Methods take and give them without that prefix."""

    def __init__(self, engine, image):
        self.engine = engine
        self.image = image
        self.client = engine.client()
        self.prefix = f"t{secrets.token_hex(4)}"
        self.options = {**engine.options, "label_prefix": self.prefix}
        self._anonymous = set()

    def run(self, short_name, **params):
        how = {key: params.pop(key) for key in ("check_mode", "interrupt", "around") if key in params}
        return run_module(short_name, {**self.options, **params}, **how)

    def ok(self, short_name, **params):
        result = self.run(short_name, **params)
        assert not result["failed"], (result["msg"], result.get("stdout"), result.get("stderr"))
        return result

    def fails(self, short_name, *words, **params):
        result = self.run(short_name, **params)
        assert result["failed"], result
        assert all(word in result["msg"] for word in words), result["msg"]
        return result

    def create(self, name="box", **params):
        return self.ok("create", **{"name": name, "image": self.image, **params})

    def job(self, *scripts, **params):
        """The options of a sandbox_run whose steps are these scripts, or these mappings."""
        steps = [each if isinstance(each, dict) else {"shell": each} for each in scripts]
        return {"image": self.image, "steps": [{"name": f"s{n}", **each} for n, each in enumerate(steps, 1)], **params}

    def sh(self, script, name="box"):
        return self.ok("exec", name=name, shell=script, timeout=60)["stdout"]

    def full(self, name):
        return f"{self.prefix}-{name}"

    def labels(self, sandbox=None, expires_in=None, **more):
        labels = {self.prefix: "1", **more}
        if sandbox is not None:
            labels[f"{self.prefix}.id"] = sandbox
        if expires_in is not None:
            labels[f"{self.prefix}.expires"] = expires_in if isinstance(expires_in, str) else stamp(expires_in)
        return labels

    def volume(self, name, labels):
        return self.client.create_volume(self.full(name), labels=labels)["Name"]

    def network(self, name, labels):
        self.client.create_network(self.full(name), labels=labels)
        return self.full(name)

    def container(self, name, labels, *, volume=None, network="none", start=True, host=(), **config):
        binds = [f"{volume}:/work"] if volume else None
        host_config = self.client.create_host_config(binds=binds, network_mode=network, **{"init": True, **dict(host)})
        config = {"image": self.image, "command": ["sleep", "900"], "stop_signal": "SIGKILL", **config}
        made = self.client.create_container(name=self.full(name), labels=labels, host_config=host_config, **config)
        if start:
            self.client.start(made)
        return made["Id"]

    def sandbox(self, name="box", *, expires_in=None, network=False, **config):
        """A container NAME, a volume NAME-vol and perhaps a network NAME-net. Returns the container's id."""
        labels = self.labels(name, expires_in)
        net = self.network(f"{name}-net", labels) if network else "none"
        return self.container(name, labels, volume=self.volume(f"{name}-vol", labels), network=net, **config)

    def objects(self):
        """{(kind, name): entry} of all that this lab has on the engine, by the engine's own listings."""
        containers = self.client.containers(all=True)
        found = {("container", name[1:]): each for each in containers for name in (each["Names"] or [])[:1]}
        found.update({("volume", each["Name"]): each for each in self.client.volumes()["Volumes"] or []})
        found.update({("network", each["Name"]): each for each in self.client.networks()})
        mine = {key: each for key, each in found.items() if key[1].startswith(self.prefix)}
        for each in mine.values():
            self._anonymous.update(mount["Name"] for mount in each.get("Mounts") or [] if mount.get("Name"))
        return {**mine, **{key: each for key, each in found.items() if key[1] in self._anonymous}}

    def left(self):
        return sorted(name.removeprefix(f"{self.prefix}-") for _, name in self.objects())

    def state(self, name="box"):
        """Of a container, by its short name or its id."""
        return self.client.inspect_container(name if len(name) == 64 else self.full(name))["State"]["Status"]

    def clear(self):
        removers = {
            "container": lambda name, entry: self.client.remove_container(entry["Id"], force=True, v=True),
            "volume": lambda name, entry: self.client.remove_volume(name),
            "network": lambda name, entry: self.client.remove_network(entry["Id"]),
        }

        def cleared():
            objects = self.objects()
            for keeper in (entry for (_, name), entry in objects.items() if name.endswith("_keeper")):
                with suppress(docker.errors.APIError):  # Its end frees a container that a test's root has made hang.
                    self.client.kill(keeper["Id"])
            for (kind, name), entry in objects.items():
                with suppress(docker.errors.APIError):
                    removers[kind](name, entry)
            return not objects

        wait_for(cleared, "the test's objects to go")


class Stubborn:
    """A command that ignores SIGTERM and has a detached child, both easy to find in the host's process table."""

    def __init__(self):
        self.mark = f"sleep {secrets.randbelow(10**8) + 10**8}"
        self.shell = f"trap '' TERM INT HUP; setsid {self.mark} & echo started; while :; do {self.mark}; done"

    def pids(self):
        return [pid for pid, _, words in processes() if words == self.mark]

    def wait_until_running(self, copies=1):
        wait_for(lambda: len(self.pids()) == 2 * copies, "the command and its child to run")

    def runs_before(self, is_over):
        """Waits, and returns whether the command and its child were seen to run before `is_over` became true."""
        return happens_before(lambda: len(self.pids()) == 2, is_over)

    def wait_until_gone(self, seconds=60):
        wait_for(lambda: not self.pids(), "the command and its child to be gone", seconds)
