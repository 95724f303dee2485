"""With read_only: false, a sandbox is the image as `docker run` would give it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import docker
import pytest

from tests.support.trees import contents, plant

WRITABLE = {"read_only": False}
WHO = 'echo "$(id -u) $(id -G) $USER $HOME $(stat -c %u .)"'


@pytest.fixture
def builders_image(image_made_by, lab):
    """Its USER is builder, who has a home."""
    base = image_made_by("mkdir -p /home/builder; echo mine >/home/builder/.rc; chown -R builder /home/builder")
    container = lab.container("named", {}, image=base, start=False)
    lab.client.commit(container, lab.prefix, "builder", changes=["USER builder"])
    lab.client.remove_container(container)
    yield f"{lab.prefix}:builder"
    lab.clear()
    lab.ok("prune", caches=True)
    lab.client.remove_image(f"{lab.prefix}:builder")


def test_root_changes_the_system_and_that_lasts_through_a_restart_and_goes_with_the_sandbox(lab, tmp_path):
    made = lab.create(**WRITABLE)
    assert (made["user_namespace"], made["warnings"], lab.create(**WRITABLE)["changed"]) == (False, [], False)
    assert lab.sh(WHO) == "0 0 root /root 0"
    lab.sh("set -e; mkdir /root; echo a >/etc/a; chown builder /etc/a; su builder -c 'echo b >>/etc/a; touch /tmp/t'")
    assert lab.sh("grep -E 'CapEff|NoNewPrivs' /proc/self/status | cut -f2") == "00000000000000fb\n1"
    other = lab.ok("exec", name="box", user="builder", shell=f"{WHO}; grep CapEff /proc/self/status | cut -f2")
    assert other["stdout"] == f"1234 2345 50 builder /home/builder 0\n{0:016}"
    assert lab.fails("exec", name="box", command="sleep 99", timeout=0.5, on_timeout="restart")["restarted"]
    assert lab.sh("cat /etc/a; ls /tmp") == "a\nb\nt"
    lab.ok("copy", name="box", src=str(plant(tmp_path / "src", {"f": "sent"}) / "f"), dest="~/f")
    lab.ok("fetch", name="box", src="~/f", dest=f"{tmp_path}/back/")
    assert (lab.sh("cat /root/f"), contents(tmp_path / "back")) == ("sent", {"f": "sent"})
    lab.fails("create", "read_only is false, not true", name="box", image=lab.image)
    lab.create(recreate=True, user="0:0")
    assert (lab.sh("ls /etc/a || :"), len(lab.left())) == ("", 2)


def test_commands_run_as_the_images_user_and_a_cache_is_in_that_users_home(lab, builders_image):
    cache = {"key": "k", "paths": ["~/.deps", "lib"]}
    fill = "mkdir ~/.deps lib; cat ~/.rc >~/.deps/f; echo lib >lib/f"
    saving = lab.job(WHO, fill, image=builders_image, cache=[{**cache, "save": True}], **WRITABLE)
    assert lab.ok("run", **saving)["steps"][0]["stdout"] == "1234 2345 50 builder /home/builder 1234"
    for options, home in [(WRITABLE, "/home/builder"), ({}, "/work/home")]:
        job = lab.job(f"cat {home}/.deps/f lib/f; ls -A", image=builders_image, cache=[cache, cache], **options)
        result = lab.ok("run", **job)
        assert (result["steps"][0]["stdout"], result["warnings"]) == ("mine\nlib\nlib", [])


def test_a_cache_of_roots_keeps_the_files_of_other_users(lab, debian):
    cache, fill = {"key": "k", "paths": ["~/.deps"]}, "install -d -m 700 -o 42 ~/.deps/theirs; touch ~/.deps/theirs/f"
    lab.ok("run", **lab.job(fill, image=debian, cache=[{**cache, "save": True}], **WRITABLE))
    result = lab.ok(
        "run", **lab.job("stat -c %u /root/.deps/theirs ~/.deps/*/f", image=debian, cache=[cache], **WRITABLE)
    )
    assert result["steps"][0]["stdout"] == "42\n0"


def test_a_cache_under_a_home_that_the_image_lacks_is_refused(lab):
    job = lab.job("true", cache=[{"key": "k", "paths": ["~/.deps"]}], **WRITABLE)
    assert (lab.fails("run", "the home of 'root' is '/root'", **job)["steps"], lab.left()) == ([], [])


@pytest.mark.parametrize("kind", ["busybox", "gnu env", "bash"])
def test_orphans_do_not_use_up_pids(lab, kind, request):
    image = lab.image if kind == "busybox" else request.getfixturevalue("debian")
    if kind == "bash":
        image = lab.ok("run", **lab.job("true", image=image, setup="rm /usr/bin/env"))["setup"]["image"]
    script = "for n in $(seq 400); do (true &); [ $((n % 10)) != 0 ] || sleep 0.01; done"
    assert lab.ok("run", **lab.job({"script": script}, image=image, pids=100, **WRITABLE))["warnings"] == []


@pytest.mark.parametrize(
    "fill",
    [
        "for n in 1 2 3; do head -c 3000000 /dev/zero >/etc/$n; done",
        "for n in $(seq 3000); do : >/tmp/$n; done",
        pytest.param(
            "for name in hosts hostname; do head -c 3000000 /dev/zero >>/etc/$name; done",
            marks=pytest.mark.docker_only("Podman keeps these files in memory"),
        ),
    ],
    ids=["bytes", "empty files", "the engine's files in etc"],
)
@pytest.mark.parametrize("place", ["job", "step"])
def test_what_root_writes_counts_towards_disk(lab, around, fill, place):
    if "seq" in fill and around is not nullcontext and "containerd" in str(lab.client.info()["DriverStatus"]):
        pytest.skip("That store tells only the bytes of a layer")
    step = {"shell": fill, **({"image": lab.image, **WRITABLE} if place == "step" else {})}
    job = lab.job(step, disk="4M", read_only=place == "step")
    result = lab.fails("run", "has reached the disk limit (4MiB)", **job, around=around)
    assert result["usage"]["disk"] > 4 * 2**20
    assert lab.left() == []


def test_stop_grace_spares_the_services_and_ends_with_the_last_process(lab):
    service = {
        "name": "web",
        "image": lab.image,
        "command": "httpd -f -p 80 -h /etc",
        "ready": "nc 127.0.0.1 80 </dev/null",
    }
    lab.create(services=[service], **WRITABLE)
    script = "trap 'sleep 0.3; wget -qO- web/group; exit' TERM; su builder -c 'sleep 999' & sleep 999 & wait"
    result = lab.fails("exec", name="box", shell=script, timeout=3, stop_grace=200)
    assert result["stdout"].split()[0] == "root:x:0:"
    assert result["duration"] < 100


def test_a_service_can_start_as_root_on_a_writable_system_beside_a_default_job(lab):
    serve = "mkdir /srv && echo up >/srv/f && exec su builder -c 'httpd -f -p 80 -h /srv'"
    service = {"name": "web", "image": lab.image, "command": ["sh", "-c", serve], "ready": "wget -q -O- 127.0.0.1/f"}
    lab.fails("run", "give it read_only: false", **lab.job("true", services=[service]))
    result = lab.ok("run", **lab.job("wget -qO- web/f; id -u; ! touch /f", services=[{**service, **WRITABLE}]))
    assert (result["steps"][0]["stdout"], lab.left()) == ("up\n1000", [])


def test_a_refused_write_gets_a_hint_only_where_it_would_help(lab):
    lab.fails("run", "install them in setup", "read_only: false", **lab.job("touch /bin/tool"))
    for job in (lab.job("false"), lab.job("touch f; ./f"), lab.job("su builder -c 'touch /bin/tool'", **WRITABLE)):
        assert "setup" not in lab.fails("run", **job)["msg"]


def test_a_sandbox_whose_root_has_killed_everything_starts_again(lab):
    lab.create(**WRITABLE)
    lab.sh("touch /kept; killall -q -9 sleep; kill -TERM -1; :")
    assert lab.run("exec", name="box", shell="kill -KILL -1; sleep 99", timeout=60)["rc"] == 137
    assert lab.ok("exec", name="box", command="ls /kept", start=True)["stdout"] == "/kept"


@pytest.mark.parametrize("ending", ["destroy", "stop"])
def test_a_command_ends_at_once_when_another_task_ends_its_sandbox(lab, stubborn, ending):
    main = lab.create(**WRITABLE)["sandbox"]["containers"][0]["id"]
    with ThreadPoolExecutor() as pool:
        ended = pool.submit(lab.fails, "exec", "The sandbox was", name="box", shell=stubborn.shell, timeout=200)
        stubborn.wait_until_running()
        if ending == "destroy":
            lab.ok("destroy", name="box")
        else:
            with suppress(docker.errors.APIError):  # Podman complains of the command, but stops the container.
                lab.client.stop(main, timeout=0)
    assert (ended.result()["timed_out"], stubborn.pids()) == (False, [])


def test_the_proxy_and_the_services_are_reached_after_the_main_container_alone_was_restarted(lab, outside):
    service = {
        "name": "web",
        "image": lab.image,
        "command": "httpd -f -p 80 -h /etc",
        "ready": "nc 127.0.0.1 80 </dev/null",
    }
    for options in ({}, WRITABLE):
        made = lab.create(allow=["files.test"], services=[service], recreate=True, **options)
        lab.client.stop(made["sandbox"]["containers"][0]["id"], timeout=0)
        script = "wget -qO- http://files.test/hello && wget -Y off -qO- web/group"
        assert lab.ok("exec", name="box", shell=script, start=True)["stdout"].startswith("helloroot")
