"""`make bench`, `make bench-quick`, or `make bench ROWS="job prune"`. docs/performance.md has the method."""

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from tests.support import engines, machine
from tests.support.ready import get_ready

from . import (
    bare,
    ci_job,
    controller,
    disk,
    fleet,
    growth,
    inner_engine,
    jobs,
    network,
    pipelines,
    source,
    speed,
    system,
)
from .rig import Rig

ROWS: dict[str, Callable[[Rig], None]] = {
    "exec": speed.five_execs,
    "output": speed.output,
    "job": speed.job,
    "bare": bare.job,
    "steps": bare.steps,
    "eight": bare.eight,
    "ci": ci_job.ci_job,
    "prune": speed.prune,
    "prune500": partial(speed.prune, count=500, pairs=2),
    "transfer": speed.transfer,
    "stop": speed.stop,
    "disk": disk.watching,
    "overrun": disk.overrun,
    "cache": jobs.cache,
    "artifacts": jobs.artifacts,
    "secrets": jobs.secrets,
    "user": jobs.unnamed_user,
    "setup": system.reused_setup,
    "writable": system.writable,
    "untrusted": system.untrusted,
    "image_step": system.image_step,
    "docker": inner_engine.start,
    "docker_build": inner_engine.build,
    "allow": network.allow,
    "postgres": network.postgres,
    "clone": source.clone,
    "large_clone": source.large_clone,
    "status": fleet.status,
    "pipeline": pipelines.three_jobs,
    "thirty": pipelines.thirty_jobs,
    "chain": pipelines.chain,
    "tree": pipelines.tree,
    "tree_ssh": pipelines.tree_over_ssh,
    "many_jobs": pipelines.many_jobs,
    "role": controller.role,
    "live": controller.live,
    "files": controller.files,
    "connection": controller.connection,
    "memory": growth.memory,
    "tenfold": growth.tenfold,
    "crowd": growth.crowd,
}

QUICK_ROWS = ["exec", "prune", "steps", "bare", "job", "role", "pipeline", "thirty", "chain", "tree"]


def main(names: list[str]) -> None:
    if names[:1] == ["--quick"]:
        names, Rig.seconds_for_pairs = names[1:] or QUICK_ROWS, 25
    if not machine.IS_ROOT or not set(names) <= ROWS.keys():
        sys.exit(f"The benchmark needs root, for its private engine. Its rows are: {' '.join(ROWS)}")
    machine.end_on_signals()
    get_ready("engine", "test", "workloads")
    print(*(machine.sh(program, "--version").strip() for program in ("dockerd", "docker")), sep="; client: ")
    print(
        f"{os.cpu_count()} cores;",
        ", ".join(f"{name} {version(name)}" for name in ("ansible-core", "ansible", "docker")),
    )
    for name in names or ROWS:
        with (engines.RemappedDocker if name.startswith("docker") else engines.Docker)() as engine:
            ROWS[name](Rig(engine))


main(sys.argv[1:])
