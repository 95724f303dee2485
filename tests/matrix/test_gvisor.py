from tests.support.trees import contents, plant


def test_a_job_runs_under_gvisor_and_is_stopped_at_its_deadline(lab, tmp_path):
    src = plant(tmp_path / "src", {"in": "carried "})
    steps = "dmesg | grep -o gVisor | head -1 | cat in - >out", {"shell": "sleep 99", "timeout": 2}
    params = lab.job(*steps, runtime="runsc", src=str(src), artifacts=["out"], dest=str(tmp_path / "dest"))
    result = lab.fails("run", "Step 2 of 2", **params)
    assert (result["rc"], result["steps"][1]["stopped"], result["verified"], lab.left()) == (124, True, True, [])
    assert contents(tmp_path / "dest") == {"out": "carried gVisor\n"}


def test_a_gvisor_sandbox_is_checked_again_when_it_is_started_again(lab):
    (container,) = lab.create(runtime="runsc", memory="512m")["sandbox"]["containers"]
    lab.client.stop(container["id"], timeout=0)
    lab.create(runtime="runsc", memory="512m")
    assert lab.sh("awk '/MemTotal/ {print $2}' /proc/meminfo") == str(512 * 1024)
