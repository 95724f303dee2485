"""A whole CI job with a warm cache, beside the nearest that community.docker can do."""

import shutil
from functools import partial
from pathlib import Path

from tests.support.controller import task
from tests.support.helper_images import import_helper
from tests.support.lab import Lab
from tests.support.outside import Outside
from tests.support.trees import plant, plant_wheel
from tests.support.workload_images import import_workload

from .peer_job import docker
from .rig import Rig, Tasks, Timing, check, compare
from .timeline import show_timeline

_INSTALL = ["python3 -m venv .venv", ".venv/bin/pip install -r requirements.txt"]
_TEST = ".venv/bin/python -m pytest --junitxml=reports/junit.xml"
_LINT = ".venv/bin/python -m py_compile test_it.py"
_DATABASE, _SECRETS = {"POSTGRES_PASSWORD": "test"}, {"INDEX_TOKEN": "not-a-real-token"}
# The index is the benchmark's own server, and pytest is the image's.
_ENV = {
    "PIP_INDEX_URL": "http://packages.example.org/simple",
    "PIP_TRUSTED_HOST": "packages.example.org",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PYTHONPATH": "/usr/lib/python3/dist-packages",
}


def ci_job(rig: Rig) -> None:
    lab, src, dest = rig.lab, rig.scratch / "project", rig.scratch / "results"
    import_helper(lab.client, "proxy")
    image, database = (import_workload(lab.client, name) for name in ("toolchain", "postgres"))
    site = Outside(lab.engine).site
    wheel = plant_wheel(site, "dep").name
    plant(site, {"simple/dep/index.html": f'<a href="/{wheel}">{wheel}</a>'})
    test = "import dep, socket\ndef test_database():\n    socket.create_connection(('db', 5432))"
    plant(src, {"requirements.txt": "dep", "test_it.py": test})

    def run(tasks: Tasks) -> Timing:
        dest.mkdir()
        timing = rig.play(tasks)
        check('failures="0" skipped="0" tests="1"' in (dest / "reports/junit.xml").read_text(), "the report")
        check(not lab.client.containers(all=True), "the teardown")
        shutil.rmtree(dest)
        return timing

    def ours(*, save: bool) -> Timing:
        job = task(
            "run",
            image=image,
            files_on="controller",
            src=str(src),
            live=True,
            env=_ENV,
            allow=["packages.example.org"],
            services=[{"name": "db", "image": database, "env": _DATABASE}],
            cache=[{"key": "venv", "paths": [".venv"], "save": save}],
            steps=[
                {"script": _INSTALL, "secrets": _SECRETS},
                {"script": _TEST, "network": "none", "timeout": "10m", "stop_grace": "10s"},
                {"script": _LINT, "allow_failure": True},
                {"script": "tar czf logs.tgz logs", "when": "on_failure"},
            ],
            artifacts=["reports/**/*.xml", {"path": "logs.tgz", "optional": True}],
            dest=str(dest),
        )
        timing = run([job])
        check(save or "already satisfied" in rig.results[0]["steps"][0]["stdout"], "the warm cache")
        return timing

    ours(save=True)
    compare("a CI job", partial(ours, save=False), partial(run, _peer(lab, image, database, src, dest)), 0.4, 5)
    show_timeline(rig, partial(ours, save=False))


def _peer(lab: Lab, image: str, database: str, src: Path, dest: Path) -> Tasks:
    """It has no allow-list, live log or hardening, and its cache is a volume that every job can write to."""
    inner, outer, db, build, cache = (lab.full(name) for name in ("inner", "outer", "db", "build", "cache"))
    health = {"test": ["CMD", "pg_isready", "-h", "127.0.0.1"], "interval": "200ms", "retries": 600}
    on_inner, on_both = [{"name": inner, "aliases": ["db"]}], [{"name": outer}, {"name": inner}]
    place = {"volumes": [f"{cache}:/work/.venv"], "working_dir": "/work", "networks": on_both}
    step = partial(docker, "container_exec", container=build)
    return [
        docker("network", name=inner, internal=True),
        docker("network", name=outer),
        docker(
            "container", name=db, image=database, env=_DATABASE, healthcheck=health, state="healthy", networks=on_inner
        ),
        docker("container", name=build, image=image, command="sleep 999", env=_ENV, **place),
        {"ansible.builtin.command": f"tar -C {src} -cf {src}.tar ."},
        docker("container_copy_into", container=build, path=f"{src}.tar", container_path="/tmp/src.tar"),
        step(argv=["sh", "-ec", "; ".join(["tar xf /tmp/src.tar", *_INSTALL])], env=_SECRETS),
        docker("network", name=outer, state="absent"),
        step(command=_TEST),
        step(command=_LINT),
        {"ansible.builtin.command": f"docker cp {build}:/work/reports {dest}"},
        *(docker("container", name=each, state="absent", force_kill=True, keep_volumes=False) for each in (build, db)),
        docker("network", name=inner, state="absent"),
        docker("host_info", containers=True, containers_all=True, networks=True, volumes=True),
    ]
