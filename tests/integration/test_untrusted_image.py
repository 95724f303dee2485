"""With trust_image: false, the promises hold on an image that works against them."""

import json
import secrets
import shutil
import tarfile

import pytest

from tests.support import engines, images
from tests.support.helper_images import import_helper
from tests.support.lab import Lab, Stubborn
from tests.support.machine import wait_for
from tests.support.registry import Registry
from tests.support.small_disk import SmallDisk
from tests.support.trees import plant

pytestmark = pytest.mark.root

TOOL = "/tool/busybox"  # The one honest program, for the steps.
LIAR = (
    f"#!{TOOL} sh\necho lease keeper ready; echo measured 0 0 0 1; "
    f"{TOOL} touch /work/repo/ran; exec {TOOL} sleep 9999\n"
)
LINK = {"type": tarfile.SYMTYPE}


def make(client, *changes, entries=()):
    with open(images.static_busybox(), "rb") as program:
        archive = images.tar_of((TOOL[1:], program.read(), {"mode": 0o755}), *entries)
    return images.import_archive(client, f"sandbox-test-{secrets.token_hex(4)}", archive, list(changes))


def step(script, **more):
    return {"argv": [TOOL, "sh", "-c", script], **more}


@pytest.fixture
def hostile(lab, outside):
    """Returns the options for an image whose programs lie and never end, and that has our labels."""
    labels = {"role": "keeper", "disk": "1", "id": "other", "login": "PATH", "cache": "1"}
    changes = [f"LABEL {lab.prefix}.{key}={value}" for key, value in labels.items()]
    changes += ["LABEL buildhost.sandbox=1", "LABEL buildhost.sandbox.helper.tools=/tool", "VOLUME /bin", "ENV IFS=e"]
    if not lab.engine.podman:  # Its import takes no such line.
        changes += ["HEALTHCHECK --interval=1s CMD /bin/sh"]
    liars = [(f"bin/{name}", LIAR.encode(), {"mode": 0o755}) for name in ("sh", "sleep", "date", "cp", "stat", "find")]
    return {"image": make(lab.client, *changes, entries=liars), "trust_image": False}


@pytest.mark.parametrize("read_only", [True, False])
def test_a_job_runs_none_of_the_images_programs_and_keeps_its_cache(lab, hostile, read_only):
    options = {
        **hostile,
        "read_only": read_only,
        "disk": "64M",
        "cache": [{"key": "k", "paths": ["kept"], "save": True}],
    }
    first = lab.ok("run", **lab.job(step("test ! -e ran && mkdir kept && echo first >kept/file"), **options))
    assert first.get("warnings", []) == []
    reader = {**options, "cache": [{"key": "k", "paths": ["kept"]}]}
    spoiler = step("cat kept/file; echo spoilt >kept/file")
    second = lab.job(spoiler, step("test ! -e ran", image=hostile["image"]), **reader)
    assert lab.ok("run", **second)["steps"][0]["stdout"].strip() == "first"
    third = lab.job("cat kept/file", cache=reader["cache"])
    assert lab.ok("run", **third)["steps"][0]["stdout"].strip() == "first"
    lab.ok("prune", caches=True)
    assert lab.left() == []


def test_the_images_labels_are_emptied_and_a_deadline_ends_everything(lab, hostile):
    lab.create(**hostile, services=[{"name": "db", "image": hostile["image"], "command": [TOOL, "sleep", "900"]}])
    containers = [each for (kind, _), each in lab.objects().items() if kind == "container"]
    assert sorted(each["Labels"].get(f"{lab.prefix}.role") for each in containers) == ["", "keeper", "service-db"]
    assert {each["Labels"].get("buildhost.sandbox", "") for each in containers} == {""}
    assert not lab.create(
        **hostile, services=[{"name": "db", "image": hostile["image"], "command": [TOOL, "sleep", "900"]}]
    )["changed"]
    lab.fails("create", "trust_image is false, not true", name="box", image=hostile["image"])
    stubborn = Stubborn()
    result = lab.fails("exec", "timed out", name="box", timeout=2, stop_grace=1, **step(stubborn.shell))
    assert "started" in result["stdout"]
    assert "SIGTERM could not be sent" not in json.dumps(result)
    assert stubborn.pids() == []
    lab.ok("destroy", name="box")
    assert lab.left() == []


def test_the_lease_ends_a_root_while_the_engine_is_frozen(lab, hostile):
    stubborn = Stubborn()
    lab.create(**hostile, read_only=False, ttl=10)
    lab.ok("exec", name="box", **step(f'kill -STOP 1; setsid {TOOL} sh -c "{stubborn.shell}" >/dev/null 2>&1 &'))
    stubborn.wait_until_running()
    with lab.engine.frozen():
        stubborn.wait_until_gone()


def test_a_memory_kill_and_the_disk_limit_fail_the_job(lab, hostile):
    hidden = lab.job(step("tail /dev/zero; true"), **hostile, memory="32M")
    lab.fails("run", "ran out of memory", **hidden)
    writer = lab.job(step("for n in 1 2 3 4 5 6; do head -c 4000000 /dev/zero >/bin/$n; done"), **hostile)
    lab.fails("run", "disk limit", **writer, disk="8M", read_only=False)
    assert lab.left() == []


@pytest.mark.docker_only  # Podman mounts the cgroup last, so there the fault cannot be reached.
def test_an_image_cannot_lay_its_own_files_over_the_kernels(lab, outside):
    forged = [
        ("sys/fs/cgroup/memory/memory.oom_control", b"oom_kill 0"),
        ("sys/fs/cgroup/memory.events", b"oom_kill 0"),
    ]
    link = ("a", b"", {**LINK, "linkname": "/sys/fs"})
    image = make(lab.client, "VOLUME /a/cgroup", "VOLUME /sys/fs/cgroup", entries=[*forged, link])
    result = lab.fails("run", **lab.job(step("true"), image=image, trust_image=False))
    causes = "lays a volume over the kernel's own files", "path escapes from parent"  # Docker 28 refuses it by itself.
    assert (any(each in result["msg"] for each in causes), result["steps"]) == (True, []), result["msg"]
    assert lab.left() == []


def test_a_helper_image_of_an_earlier_release_has_to_be_rebuilt(lab):
    lab.fails("run", "Rebuild it with", **lab.job("true", trust_image=False, proxy_image=lab.image))


def has_image(lab, name):
    return any(tag.startswith(name) for each in lab.client.images() for tag in each["RepoTags"] or [])


def test_a_cache_prune_removes_only_what_was_pulled_without_trust_and_is_unused(lab, outside, public_registry):
    theirs, ours = (public_registry.publish(make(lab.client, f"ENV N={n}"), f"{lab.prefix}-{n}") for n in (1, 2))
    lab.client.pull(ours, "latest")
    lab.client.tag(ours, f"{ours}-renamed", "latest")
    lab.client.remove_image(f"{ours}:latest")
    lab.ok("run", **lab.job(step("true"), image=ours, trust_image=False))
    lab.create(image=theirs, trust_image=False)
    lab.ok("prune", caches=True)
    assert has_image(lab, theirs)
    lab.fails("run", "is not on this host", **lab.job("true", image=theirs.partition("/")[2], pull="never"))
    lab.ok("destroy", name="box")
    lab.ok("prune", caches=True, older_than="1h")
    assert has_image(lab, theirs)
    pulled = lab.client.inspect_image(theirs)["Id"]
    lab.ok("prune", caches=True)
    assert pulled not in [each["Id"] for each in lab.client.images(all=True)]
    assert has_image(lab, f"{ours}:")


@pytest.mark.docker_only
def test_a_pull_that_is_too_large_fails_and_leaves_the_reserve_free():
    kind = type("Small", (SmallDisk, engines.Docker), {})
    with kind() as engine, engine.client() as client:
        import_helper(client, "proxy")
        name = Registry(engine, is_public=True).publish(make(client, entries=[("zeros", bytes(400 * 2**20))]), "large")
        lab = Lab(engine, name)
        with engine.with_only(500 * 2**20):
            lab.fails("run", "too large for the engine's disk", **lab.job(step("true"), trust_image=False))
            wait_for(lambda: shutil.disk_usage(engine.data).free > 450 * 2**20, "the disk to be free again")
        assert not has_image(lab, name)
        assert lab.left() == []


@pytest.fixture
def logged_in(engine, registry):
    """Docker's client sends the host's login with a pull. Podman's service reads it by itself."""
    own = plant(engine.directory / ".docker", {"config.json": (registry.directory / "config.json").read_text()})
    yield registry
    shutil.rmtree(own)


def test_a_pipeline_gets_a_public_image_and_no_other(lab, outside, pipelines, logged_in, public_registry):
    registry = logged_in
    pipelines.ansible.environment["DOCKER_CONFIG"] = str(registry.directory)

    def image(number):
        return images.import_busybox(
            lab.client, f"{lab.prefix}-{number}", f"ENV N={number}", 'ENTRYPOINT ["env", "A=b"]'
        )

    public = public_registry.publish(image(1), f"{lab.prefix}-public")
    private, cached = (registry.publish(image(n), f"{lab.prefix}-{n}") for n in (2, 3))
    lab.engine.client().pull(cached, "latest", auth_config={} if lab.engine.podman else None)
    shadowed = public_registry.publish(image(4), f"{lab.prefix}-local")
    lab.client.tag(local := image(5), shadowed, "latest")
    names = {"public": public, "private": private, "cached": cached, "local": shadowed}
    names["pinned"] = lab.client.inspect_image(cached)["RepoDigests"][0]
    text = json.dumps({job: {"image": name, "script": ['test "$A" = b']} for job, name in names.items()})
    pipelines.start(text, registry=registry.address, variables={"CI_REGISTRY": public_registry.address}).wait(rc=2)
    assert pipelines.statuses == {**dict.fromkeys(names, "failed"), "public": "passed"}
    refused = [name for name, job in pipelines.jobs.items() if "not one that anyone can pull" in job["msg"]]
    assert refused == ["private", "cached", "local", "pinned"]
    assert lab.client.inspect_image(shadowed)["Id"] == lab.client.inspect_image(local)["Id"]
    assert lab.left() == []
