"""The labels and the workspace layout, spelt out. Sandboxes like this one exist on users' hosts."""

import json
import re

from tests.support.lab import stamp
from tests.support.trees import contents


def test_create_writes_the_stored_format(lab):
    made, prefix = lab.create(env={"LD_X": 1}, labels={"team": "a"})["sandbox"], lab.prefix
    assert lab.left() == [f"{prefix}_box", f"{prefix}_box_workspace"]
    config = lab.client.inspect_container(f"{prefix}_box")["Config"]
    shared = lab.client.inspect_volume(f"{prefix}_box_workspace")["Labels"]
    image_id = lab.client.inspect_image(lab.image)["Id"].removeprefix("sha256:")
    assert json.loads(config["Labels"].pop(f"{prefix}.settings")) == {
        "env": ["LD_X"],
        "labels": ["team"],
        "runtime": None,
        "image": lab.image,
        "image_id": image_id,
        "writable": [],
        "helpers": {},
        "allow": [],
        "services": {},
        "proxy_image": None,
    }
    inherited = lab.client.inspect_image(config["Image"])["Config"]["Labels"]
    assert config["Labels"] == {**inherited, **shared, f"{prefix}.user": "1000:1000"}
    assert {
        key.removeprefix("buildhost.sandbox."): value for key, value in inherited.items() if ".derived." in key
    } == {
        "derived.from": image_id,
        "derived.user": "sandbox",
        "derived.ids": "1000:1000",
    }
    assert re.fullmatch(r"[0-9a-f]{16}", shared.pop(f"{prefix}.instance"))
    assert shared == {prefix: "1", f"{prefix}.id": "box", f"{prefix}.expires": made["expires"], "team": "a"}
    assert "SANDBOX_HELD_LD_X=1" in config["Env"]
    assert lab.sh("echo /work/* $PWD $HOME") == "/work/home /work/repo /work/repo /work/home"


def test_a_sandbox_in_the_stored_format_is_found_read_and_removed(lab, tmp_path):
    prefix, expires = lab.prefix, stamp(600)
    shared = {prefix: "1", f"{prefix}.id": "box", f"{prefix}.expires": expires, f"{prefix}.instance": "0" * 16}
    own = {f"{prefix}.user": "7:8", f"{prefix}.settings": json.dumps({"env": ["LD_X"], "labels": [], "runtime": None})}
    volume = lab.volume("volume", shared)
    lab.container(
        "box", {**shared, **own}, volume=volume, environment=["SANDBOX_HELD_LD_X=1"], working_dir="/work/repo"
    )
    assert lab.ok("info")["sandboxes"][0]["expires"] == expires
    lab.ok("exec", name="box", shell="echo -n stored >f", user="0:0")
    assert lab.sh("echo $(id -u):$(id -g) $LD_X") == "7:8 1"
    lab.ok("fetch", name="box", src="./", dest=str(tmp_path))
    lab.ok("destroy", name="box")
    assert (contents(tmp_path), lab.left()) == ({"f": "stored"}, [])
