"""The option disk on an engine without quotas. tests/hosts has the engines with them."""

from contextlib import contextmanager

import pytest

from ansible_collections.buildhost.sandbox.plugins.module_utils._sandbox.container.config import hardened_config
from ansible_collections.buildhost.sandbox.plugins.module_utils._sandbox.disk import measure
from ansible_collections.buildhost.sandbox.plugins.module_utils._sandbox.disk.watch import DiskWatch
from tests.support.trees import contents

pytestmark = pytest.mark.root

MIB = 2**20


def write(path, megabytes):
    return f"head -c {megabytes * MIB} /dev/zero >{path}"


def test_the_limit_is_for_the_sum_of_all_that_a_sandbox_and_its_services_write(lab, around, tmp_path):
    script = f"{write('/data/f', 6)}; yes $(printf %01000d 0) | head -n 4000; touch /tmp/done; sleep 999"
    service = {"name": "db", "image": lab.image, "writable": ["/data"], "command": ["sh", "-c", script]}
    settings = {"services": [{**service, "ready": "test -e /tmp/done"}], "writable": ["/data"], "disk": "20M"}
    steps = f"echo -n kept >report; {write('f', 6)}", {"shell": write("/data/f", 6), "allow_failure": True}, "true"
    job = lab.job(*steps, **settings, artifacts=["report"], dest=str(tmp_path))
    result = lab.fails("run", "Step 2 of 3", "has reached the disk limit (20MiB)", **job, around=around)
    assert result["disk_enforcement"] == "measured"
    assert 20 * MIB < result["usage"]["disk"] < 24 * MIB
    assert (len(result["steps"]), contents(tmp_path), lab.left()) == (2, {"report": "kept"}, [])


@pytest.mark.parametrize(
    "script",
    [
        f"mkdir d; {write('d/a', 5)}; {write('d/b', 5)}; chmod 0 d",
        f"exec 3>a 4>b; rm a b; {write('&3', 5)}; {write('&4', 5)}",
        "for n in $(seq 3000); do : >$n; done",
        f"for n in $(seq 30); do d=$(printf %0200d $n); mkdir $d; cd -P $d; done; {write('a', 5)}; {write('b', 5)}",
    ],
    ids=["unreadable", "deleted", "empty", "too deep"],
)
def test_files_that_are_hard_to_see_count_too(lab, around, stubborn, script):
    lab.create(disk="8M")
    result = lab.fails("exec", "disk limit (8MiB)", name="box", shell=f"{script}; {stubborn.shell}", around=around)
    assert (result["stopped"], result["timed_out"], stubborn.pids()) == (True, False, [])


def test_a_directory_that_is_denied_to_the_measurement_does_not_count_as_empty(lab, monkeypatch):
    """SELinux can deny what a capability would allow. Here the measuring container lacks the capability."""
    monkeypatch.setattr(measure.DiskMeter, "_engine_root", lambda _: None)
    monkeypatch.setattr(measure, "hardened_config", lambda *arguments, **_: hardened_config(*arguments))
    lab.create(disk="8M")
    lab.sh("mkdir d")
    # Only the free space shows these writes, and a test beside this one can hide a few of them by removing its files.
    script = f"chmod 700 d; for n in $(seq 20); do {write('d/$n', 5)}; sleep 0.2; done"
    lab.fails("exec", "could not be measured, and may have reached the disk limit (8MiB)", name="box", shell=script)


def test_a_sandbox_over_its_limit_can_still_delete_its_files(lab):
    assert lab.create(disk="8M")["disk_enforcement"] == "measured"
    lab.fails("exec", "disk limit", name="box", shell=f"{write('a', 5)}; {write('b', 5)}")
    lab.ok("exec", name="box", shell="sleep 0.3; rm a", start=True)
    lab.fails("exec", "disk limit", name="box", shell=write("c", 8))


def test_usage_tells_what_a_job_wrote_and_counts_a_hard_link_once(lab):
    result = lab.ok("run", **lab.job(f"{write('a', 5)}; ln a b; truncate -s 1G sparse", "rm a b"))
    assert 5 * MIB <= result["usage"]["disk"] < 6 * MIB
    assert result["disk_enforcement"] == "measured"


def test_a_workspace_that_only_claims_its_quota_is_measured(lab):
    labels = lab.labels("box", **{f"{lab.prefix}.disk": str(16 * MIB)})
    lab.client.create_volume(f"{lab.prefix}_box_workspace", labels=labels)
    assert lab.create(disk="16M")["disk_enforcement"] == "measured"


@pytest.mark.parametrize("recreate", [False, True])
def test_a_workspace_cannot_be_given_a_quota_later(lab, recreate):
    lab.create()
    lab.sh("echo -n kept >f")
    lab.fails("create", "disk", name="box", image=lab.image, disk="1G", recreate=recreate)
    assert lab.sh("cat f") == "kept"


@pytest.mark.parametrize("size", ["lots", "1k", -1, True])
def test_a_bad_size_is_refused(lab, proxy, size):
    lab.fails("create", "disk", name="box", image=lab.image, disk=size)
    assert proxy.seen("POST .*") == []


def test_the_limit_holds_although_a_neighbour_frees_space_meanwhile(lab, around):
    @contextmanager
    def free_space_that_never_changes():
        with around():
            DiskWatch._look_at_engine = lambda _: True
            yield

    job = lab.job(f"{write('a', 5)}; {write('b', 5)}", disk="8M")
    lab.fails("run", "has reached the disk limit", **job, around=free_space_that_never_changes)
