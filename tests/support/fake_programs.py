"""What runs in the fake engine's containers: Python functions of a Process, which return the exit code.

A test scripts its own commands with `scripted`. The stand-ins for the collection's own shell scripts are here.
"""

import posixpath
import struct
import time

from ansible_collections.buildhost.sandbox.plugins.module_utils._job.cache import scripts as cache
from ansible_collections.buildhost.sandbox.plugins.module_utils._sandbox.container import inside, lease, meter
from ansible_collections.buildhost.sandbox.plugins.module_utils._sandbox.container.kernel_report import REPORT_SCRIPT

from .fake_files import Node

KILLED = 137


class Process:
    """`send` takes each frame of the output."""

    def __init__(self, fake, container, argv, config, send):
        self.fake = fake
        self.container = container
        self.argv = argv
        self.env = dict(each.split("=", 1) for each in [*container.env, *(config.get("Env") or [])])
        self.files = container.files
        self._workdir = config.get("WorkingDir") or "/"
        self._send = send
        self._stopped = container.stopped

    def print(self, text, stream=1):
        data = f"{text}\n".encode()
        self._send(struct.pack(">BxxxI", stream, len(data)) + data)

    def read(self, path):
        return self.files.get(posixpath.join(self._workdir, path)).data.decode()

    def write(self, path, text):
        self.files.put(posixpath.join(self._workdir, path), Node(text.encode(), 0o644, mtime=time.time()))

    def hang(self):
        """Returns when the container stops."""
        self._stopped.wait()
        return KILLED


def scripted(lab, shell, program):
    """Returns `shell`. A real engine runs that text, and the fake calls `program` in its place."""
    if hasattr(lab.engine, "programs"):
        lab.engine.programs[shell] = program
    return shell


def run(process):
    script = process.argv[2] if process.argv[1:2] == ["-c"] else " ".join(process.argv)
    program = _keeper if lease.READY in script else process.fake.programs.get(script)
    if not program:
        raise LookupError(f"no test has scripted {script!r}")
    return program(process) or 0


def _report(process):
    host = process.container.host
    facts = {
        "memory.max": host["Memory"],
        "memory.swap.max": host["MemorySwap"] - host["Memory"],
        "pids.max": host["PidsLimit"],
        "cpu.max": f"{host['NanoCpus'] // 10**4} 100000",
        "Uid": process.container.uid,
        "CapBnd": "0" * 16 if host["CapDrop"] == ["ALL"] else "00000000a80425fb",
        "NoNewPrivs": int("no-new-privileges" in host["SecurityOpt"]),
        "root": "ro" if host["ReadonlyRootfs"] else "rw",
        **({} if host["NetworkMode"] == "none" else {"interface": "eth0"}),
        "version": "Fake",
    }
    process.print("\n".join(f"kernel: {key} {value}" for key, value in facts.items()))


def _keeper(process):
    """Its lease never ends."""
    _report(process)
    process.print(lease.READY)
    return process.hang()


def _survey(process):
    for each in [process.container, *process.fake.guests_of(process.container)]:
        if each.state == "running":
            process.print(f"cgroup 0::/{each.listed['Id']}")
    process.print("end")


def _copy_cache(process, paths, source, target):
    present = [path for path in paths if process.files.get(f"{source}/{path}")]
    absent = [str(number) for number, path in enumerate(paths, 1) if path not in present]
    process.print(" ".join([cache.ABSENT, *absent]))
    for path in present:
        process.files.copy(f"{source}/{path}", f"{target}/{path}")
    return 0 if present else cache.NOTHING_THERE


def _space(process):
    """Every file system is large and empty."""
    for path in process.argv[4:]:
        process.print(f"4096 {10**8} {10**8} {10**7} {10**7} {path}")


def _tells_nothing(process):
    """The fake has no cgroups, and the collection takes their counters as unknown."""


BUILT_IN = {
    "true": lambda process: 0,
    "false": lambda process: 1,
    "sleep 900": Process.hang,
    REPORT_SCRIPT: _report,
    inside.SURVEY_SCRIPT: _survey,
    meter.COUNTERS_SCRIPT: _tells_nothing,
    meter.SPACE_SCRIPT: _space,
    cache.SAVE: lambda process: _copy_cache(process, process.argv[8:], "/work", cache.FILES),
    cache.RESTORE: lambda process: _copy_cache(process, process.argv[6:], cache.FILES, "/work"),
}
