"""What it costs to watch and drive a build from the controller."""

import json
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from tests.support import images
from tests.support.controller import task
from tests.support.machine import sh
from tests.support.sshd import sshd
from tests.support.trees import contents, plant

from .rig import Rig, Tasks, Timing, check, compare, shell, show
from .speed import MB, big_file

# Ansible's workers leave by os._exit, which runs no exit handler, so every Python process reports its peak as it goes.
_NOTE_PEAKS = """
import os, sys, threading, time
def note():
    while True:
        with open('/proc/self/status') as status, open(f'{place}/{{os.getpid()}}', 'a') as peaks:
            peaks.writelines(f'{{sys.argv[0]}} {{line}}' for line in status if line.startswith('VmHWM'))
        time.sleep(0.1)
def start():
    threading.Thread(target=note, daemon=True).start()
start()
os.register_at_fork(after_in_child=start)
"""


def role(rig: Rig) -> None:
    lab, work = rig.lab, rig.scratch
    src = plant(work / "src", {"build.sh": "mkdir out; echo -n built >out/result"})
    job = {"image": lab.image, "steps": ["sh build.sh"], "src": str(src), "artifacts": ["out"], "dest": f"{work}/dest"}

    def run(tasks: Tasks, out: str) -> Timing:
        timing = rig.play(tasks)
        check(contents(work / "dest" / out) == {"result": "built"} and not lab.left(), "the artifact and the teardown")
        shutil.rmtree(work / "dest")
        return timing

    variables = {f"sandbox_build_{key}": value for key, value in {**job, **lab.options}.items()}
    ours = {"import_role": {"name": "buildhost.sandbox.sandbox_build"}, "vars": variables}
    sides = partial(run, [ours], "localhost/artifacts/out"), partial(run, [task("run", **job)], "out")
    compare("the role sandbox_build", *sides, 1.3, 11)


def live(rig: Rig) -> None:
    def job(script: str, size: int, *, is_live: bool) -> Timing:
        timing = rig.play([task("run", **rig.lab.job(script, live=is_live))])
        check(rig.results[0]["steps"][0]["stdout_bytes"] == size, "our count")
        check((" | the end\n" in rig.output) == is_live, "the live output")
        return timing

    def flood(gigabytes: int) -> partial[Timing]:
        text = f"yes cc -O2 -Wall -c src/module.c -o build/modules/x.o | head -c {10 * MB} >log"  # 50 bytes a line.
        script = f"({text}) || true; for n in $(seq {100 * gigabytes}); do dd if=log bs=1M 2>/dev/null; done"
        return partial(job, f"{script}; echo the end", 1000 * MB * gigabytes + 8)

    for title, run, must, pairs in (("a job", partial(job, "echo the end", 8), 1.1, 11), ("1 GB", flood(1), 1.5, 5)):
        compare(f"live, {title}", partial(run, is_live=True), partial(run, is_live=False), must, pairs)
    small, large = (_peaks(rig, partial(flood(gigabytes), is_live=True))[0] for gigabytes in (1, 5))
    show("controller's peak for 5 GB over 1 GB", large / small, 1.05, f"{large:.0f} MB beside {small:.0f} MB")


def files(rig: Rig) -> None:
    """The peer only moves the tree to the host's disk and back. Ours also passes it through the engine, twice."""
    src, back, remote = rig.scratch / "tree", rig.scratch / "back", rig.scratch / "remote"
    big_file(src, 1000)
    with tempfile.TemporaryDirectory(prefix="sbx-", dir="/tmp") as place, sshd(Path(place)) as reach:
        host = {**reach, "ansible_user": "builder", "ansible_become": True, "ansible_control_path": f"{place}/control"}
        inventory = _inventory(rig, host)
        ssh = "ssh {ansible_ssh_common_args} -i {ansible_ssh_private_key_file} -p {ansible_port} root@{ansible_host}"
        ssh = ssh.format(**reach)

        def run(tasks: Tasks, *flags: object, hosts: str = "localhost") -> Timing:
            back.mkdir()
            timing = rig.play(tasks, 0, *flags, hosts=hosts)
            sh("cmp", src / "big", back / "big")
            check(not rig.lab.left(), "the teardown")
            shutil.rmtree(back)
            shutil.rmtree(remote, ignore_errors=True)
            return timing

        job = rig.lab.job("true", files_on="controller", src=str(src), artifacts=["big"], dest=str(back))
        ours = partial(run, [task("run", _watched(rig), **job)], "-i", inventory, hosts="all")
        up = f"tar -cC {src} . | {ssh} 'mkdir {remote} && tar -xC {remote}'"
        peer = partial(run, [shell(f"{up} && {ssh} tar -cC {remote} . | tar -xC {back}")])
        compare("1 GB up and back over ssh", ours, peer, 2, 3)
        for side, peak in zip(("the controller", "the host"), _peaks(rig, ours), strict=True):
            show(f"peak MB on {side}", peak, 150)


def connection(rig: Rig) -> None:
    container = rig.lab.create(image=images.import_debian(rig.lab.client))["sandbox"]["containers"][0]["name"]
    plant(rig.ansible.directory, {"t.j2": "{{ 6 * 7 }}"})
    tasks: Tasks = []
    for number in range(5):
        place = f"/work/repo/out/{number}"
        tasks += [
            {"file": {"path": place, "state": "directory"}},
            {"copy": {"content": "copied", "dest": f"{place}/c"}},
            {"template": {"src": "t.j2", "dest": f"{place}/t"}},
            {"command": f"cat {place}/c {place}/t"},
        ]

    def run(host: dict[str, Any]) -> Timing:
        inventory = _inventory(rig, {**host, "ansible_remote_tmp": "/work/home/.ansible/tmp"})
        timing = rig.play(tasks, 0, "-i", inventory, "-e", "ansible_python_interpreter=/usr/bin/python3", hosts="all")
        check([result["changed"] for result in rig.results] == [True] * 20, "twenty changes")
        check(rig.lab.sh("cat out/4/*; rm -r out") == "copied42", "the files")
        return timing

    ours = {"ansible_connection": "buildhost.sandbox.sandbox", "ansible_host": "box"}
    ours.update({f"ansible_sandbox_{key}": value for key, value in rig.lab.options.items()})
    peer = {"ansible_connection": "community.docker.docker_api", "ansible_host": container, "ansible_user": "1000"}
    peer["ansible_docker_docker_host"] = rig.lab.engine.url
    for title, more in (("twenty tasks", {}), ("the same, the peer pipelined", {"ansible_pipelining": True})):
        compare(f"connection, {title}", partial(run, ours), partial(run, {**peer, **more}), 0.8, 3)


def _inventory(rig: Rig, host: dict[str, Any]) -> Path:
    path = rig.scratch / "inventory.json"
    path.write_text(json.dumps({"all": {"hosts": {"host": host}}}))
    return path


def _watched(rig: Rig) -> dict[str, Any]:
    """The task keywords with which a module on another host loads what `_peaks` puts there."""
    return {"environment": {"PYTHONPATH": str(rig.scratch / "site")}}


def _peaks(rig: Rig, run: partial[Timing]) -> tuple[float, float]:
    """The MB of the largest process on the controller, and of the module."""
    site, peaks = rig.scratch / "site", rig.scratch / "site/peaks"
    plant(site, {"sitecustomize.py": _NOTE_PEAKS.format(place=peaks)})
    peaks.mkdir()
    rig.ansible.environment["PYTHONPATH"] = str(site)
    run()
    del rig.ansible.environment["PYTHONPATH"]
    text = "".join(path.read_text() for path in peaks.iterdir())
    shutil.rmtree(site)
    controller, module = (
        max(map(int, re.findall(rf"{name} VmHWM:\s*(\d+)", text))) * 1024 / MB
        for name in ("ansible-playbook", r"sandbox_run\.py")
    )
    return controller, module
