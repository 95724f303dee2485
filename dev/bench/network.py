"""What the allow-list and a service cost."""

import os
from functools import partial

from tests.support.controller import task
from tests.support.helper_images import import_helper
from tests.support.outside import TOKEN, Outside
from tests.support.workload_images import import_workload

from .peer_job import docker
from .rig import Rig, Timing, check, compare, show
from .speed import MB

_ALLOW, _BRIDGE = {"allow": ["files.test"]}, {"network": "bridge"}
_CONNECTIONS = 200


def allow(rig: Rig) -> None:
    lab = rig.lab
    import_helper(lab.client, "proxy")
    toolchain, outside = import_workload(lab.client, "toolchain"), Outside(lab.engine)
    (outside.site / "big").write_bytes(os.urandom(MB) * 500)

    def job(network: dict[str, object], path: str = "files.test/hello") -> Timing:
        timing = rig.play([task("run", **lab.job(f"curl -fsS {path}", image=toolchain, **network))])
        check(rig.results[0]["steps"][0]["stdout"] == "hello" and not lab.left(), "the download and the teardown")
        return timing

    def curl(name: str, arguments: str, expected: list[str]) -> Timing:
        """Only the command is timed. A tunnel is what HTTPS gets."""
        result = lab.ok("exec", name=name, shell=f"curl -fsS --proxytunnel -w '%{{size_download}}\\n' {arguments}")
        check(result["stdout"].split() == expected, "the downloads")
        return Timing(result["duration"], result["duration"])

    compare("a job with allow", partial(job, _ALLOW), partial(job, _BRIDGE), 1.2, 7)
    login = {"credentials": [{"host": "files.test", "token": TOKEN}], "proxy_ca_path": str(outside.site / "ca.pem")}
    ours = partial(job, {**_ALLOW, **login}, "https://files.test/private/hello")
    peer = partial(job, _BRIDGE, f"-k --oauth2-bearer '{TOKEN}' https://files.test/private/hello")
    compare("a job with credentials", ours, peer, 1.4, 7)
    lab.create("proxied", image=toolchain, **_ALLOW)
    lab.create("direct", image=toolchain, **_BRIDGE)
    big = "-o /dev/null http://files.test/big", [str(500 * MB)]
    compare("a download of 500 MB", partial(curl, "proxied", *big), partial(curl, "direct", *big), 2)
    _show_memory(rig, "idle", 30)
    lab.sh(f"curl -sZ --parallel-immediate --parallel-max {_CONNECTIONS} -p -o 'got#1' "
           f"-N 'http://files.test/endless#[1-{_CONNECTIONS}]' >/dev/null 2>&1 & "
           f"until [ $(ls | wc -l) = {_CONNECTIONS} ]; do sleep 0.1; done", "proxied")  # fmt: skip
    _show_memory(rig, f"with {_CONNECTIONS} open connections", 1024)


def _show_memory(rig: Rig, when: str, must: int) -> None:
    helpers = [entry["Id"] for (_, name), entry in rig.lab.objects().items() if name.endswith(("_proxy", "_relay"))]
    stats = [rig.lab.client.stats(each, stream=False)["memory_stats"]["stats"] for each in helpers]
    show(f"MB of the proxy and the relay, {when}", sum(each.get("rss", each.get("anon")) for each in stats) / MB, must)


def postgres(rig: Rig) -> None:
    lab = rig.lab
    toolchain, image = (import_workload(lab.client, name) for name in ("toolchain", "postgres"))
    query = ["psql", "-h", "db", "-U", "postgres", "-Atc", "select 42"]
    database, client = {"POSTGRES_PASSWORD": "test"}, {"PGPASSWORD": "test"}

    def ours() -> Timing:
        services = [{"name": "db", "image": image, "env": database}]
        timing = rig.play([task("run", **lab.job({"argv": query}, image=toolchain, env=client, services=services))])
        check(rig.results[0]["steps"][0]["stdout"] == "42" and not lab.left(), "the query and the teardown")
        return timing

    def peer() -> Timing:
        net, db, build = (lab.full(name) for name in ("net", "db", "build"))
        health = {"test": ["CMD", "pg_isready", "-h", "127.0.0.1"], "interval": "200ms", "retries": 600}
        listing = {"containers": True, "containers_all": True, "networks": True, "volumes": True}
        gone = {"state": "absent", "force_kill": True, "keep_volumes": False}
        timing = rig.play(
            [
                docker("network", name=net, internal=True),
                docker("container", name=db, image=image, env=database, healthcheck=health, state="healthy",
                       networks=[{"name": net, "aliases": ["db"]}]),
                docker("container", name=build, image=toolchain, command="sleep 999", networks=[{"name": net}]),
                docker("container_exec", container=build, argv=query, env=client),
                *(docker("container", name=each, **gone) for each in (build, db)),
                docker("network", name=net, state="absent"),
                docker("host_info", **listing),
            ]
        )  # fmt: skip
        check(rig.results[3]["stdout"] == "42" and not lab.left(), "the query and the teardown")
        return timing

    compare("a job with PostgreSQL", ours, peer, 0.4, 3)
