"""What an engine inside a sandbox costs. These rows run on an engine with userns-remap."""

from __future__ import annotations

import time
from functools import partial

from tests.docker.jobs import IMPORT_BASE
from tests.support import docker_tools, images
from tests.support.controller import task
from tests.support.helper_images import import_helper

from .rig import Rig, Timing, check, compare, show, show_difference

_LAYERS = 10
_SUITES = {"Debian 12": None, "Debian 13": "trixie"}


def _prepare(rig: Rig, suite: str | None) -> str:
    import_helper(rig.lab.client, "docker", suite)
    return str(docker_tools.import_client(rig.lab.client))


def start(rig: Rig) -> None:
    lab = rig.lab

    def run(script: str, **settings: object) -> Timing:
        timing = rig.play([task("run", **lab.job(script, **settings))])
        check(rig.results[0]["steps"][0]["stdout"] == "OK" and not lab.left(), "the step and the teardown")
        return timing

    for name, suite in _SUITES.items():
        import_helper(lab.client, "docker", suite)
        ours = partial(run, "wget -qO- docker:2375/_ping", docker=True)
        show_difference(f"seconds that docker adds, {name}'s", ours, partial(run, "echo OK"), 2.5)
        lab.create(docker=True)
        time.sleep(5)
        show(f"MB that it idles in, {name}'s", _sidecar_memory(rig) / 1e6, 100, "anonymous and kernel memory")
        lab.clear()


def _sidecar_memory(rig: Rig) -> int:
    """The programs' own pages are left out. They are cache, which every sandbox shares."""
    (sidecar,) = rig.lab.client.containers(filters={"name": "_docker$"})
    memory = rig.lab.client.stats(sidecar, stream=False)["memory_stats"]
    return int(memory["usage"] - memory["stats"].get("cache", memory["stats"].get("file")))


def build(rig: Rig) -> None:
    """Both sides run the same client, from a container, and only the build is timed."""
    lab = rig.lab
    steps = "".join(f"RUN echo {number} $(cat /proc/uptime) >/{number}\\n" for number in range(_LAYERS))
    script = f"printf 'FROM base\\n{steps}' >/tmp/Dockerfile; time -p docker build --no-cache --tag built /tmp 2>&1"

    def timed(output: str) -> Timing:
        check(f"[{_LAYERS + 1}/{_LAYERS + 1}] RUN" in output and "naming to" in output, "the build")
        seconds = float(output.rpartition("real ")[2].split()[0])
        return Timing(seconds, seconds)

    def peer(client: str) -> Timing:
        socket = {"Type": "bind", "Source": lab.engine.socket, "Target": "/var/run/docker.sock"}
        host = {"mounts": [socket], "userns_mode": "host", "init": False}
        container = lab.container("peer", {}, image=client, command=["sh", "-c", script], host=host)
        lab.client.wait(container)
        output = lab.client.logs(container).decode()
        lab.client.remove_container(container)
        return timed(output)

    images.import_busybox(lab.client, "busybox")
    lab.client.tag("busybox:local", "base")
    for name, suite in _SUITES.items():
        client = _prepare(rig, suite)
        lab.create(image=client, docker=True)
        lab.sh(IMPORT_BASE)
        compare(f"a build of ten layers, {name}'s engine", lambda: timed(lab.sh(script)), partial(peer, client), 1.3)
        lab.clear()
