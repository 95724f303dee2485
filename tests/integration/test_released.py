"""The two promises to users, against the releases themselves, which are taken from the repository's history."""

import json
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.controller import COLLECTION, clean_environment, task
from tests.support.helper_images import import_helper, import_released_proxy
from tests.support.machine import ROOT, sh
from tests.support.trees import contents, plant

RELEASES = {"0.1.0": "d40d55a", "0.2.0": "5fff0cf", "0.3.0": "da75bae"}
# These now depend on read_only, DOCKER_HOST or sandbox_docker_host. Other tests show that they are otherwise the same.
DEFAULTS_THAT_DEPEND = ("user", "sandbox_reaper_docker_host", "sandbox_host_docker_host")

pytestmark = pytest.mark.every_case


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """The collection's directory, under a collections path of its own."""
    place = tmp_path_factory.mktemp("release") / "ansible_collections/buildhost/sandbox"
    place.mkdir(parents=True)
    unpack = f"git archive {RELEASES[request.param]} galaxy.yml meta playbooks plugins roles"
    sh("bash", "-o", "pipefail", "-c", f"{unpack} | tar -x -C {shlex.quote(str(place))}", cwd=ROOT)
    return place


def pages(collections, names, home):
    environment = {**clean_environment(home), "ANSIBLE_COLLECTIONS_PATH": str(collections)}
    program = Path(sys.executable).with_name("ansible-doc")
    found = json.loads(sh(program, "--json", *names, cwd=home, env=environment, input=""))
    assert all(page["doc"]["filename"].startswith(str(collections)) for page in found.values())
    return found


def assert_options_still_work(old, new, where):
    for name, was in old.items():
        now = new[name]
        assert now.get("default") == was.get("default") or name in DEFAULTS_THAT_DEPEND, (where, name)
        assert now["type"] in (was["type"], "raw"), (where, name)
        assert now.get("required", False) <= was.get("required", False), (where, name)
        assert set(was.get("aliases", [])) <= set(now.get("aliases", [])), (where, name)
        assert "choices" not in now or set(was["choices"]) <= set(now["choices"]), (where, name)
        assert_options_still_work(was.get("suboptions", {}), now.get("suboptions", {}), (where, name))
    assert not [name for name in new.keys() - old.keys() if new[name].get("required") and old], where


def assert_keys_still_exist(old, new):
    for name, was in old.items():
        assert new[name]["type"] == was["type"], name
        assert_keys_still_exist(was.get("contains", {}), new[name].get("contains", {}))


def test_released_options_defaults_and_return_keys_still_exist(release, tmp_path):
    """tests/unit/test_module_docs.py ties today's pages to the code."""
    names = [f"{COLLECTION}.{path.stem}" for path in release.glob("plugins/modules/sandbox_*.py")]
    old, new = (pages(path, names, tmp_path) for path in (release.parents[2], ROOT / ".collections"))
    assert len(old) >= 8
    for name, page in old.items():
        assert_options_still_work(page["doc"]["options"], new[name]["doc"]["options"], name)
        assert_keys_still_exist(page["return"], new[name]["return"])


def test_released_roles_and_playbooks_keep_their_variables(release):
    def read(root, path):
        return yaml.safe_load((root / path).read_text())

    roles = [role.relative_to(release) for role in release.glob("roles/*")]
    assert len(roles) >= 3
    for role in roles:
        specs = (read(root, role / "meta/argument_specs.yml")["argument_specs"] for root in (release, ROOT))
        old, new = (each["main"]["options"] for each in specs)
        old_defaults, new_defaults = (read(root, role / "defaults/main.yml") for root in (release, ROOT))
        assert_options_still_work(old, new, role)
        assert {name for name, was in old_defaults.items() if new_defaults[name] != was} <= set(DEFAULTS_THAT_DEPEND)
    assert {path.name for path in release.glob("playbooks/*")} <= {path.name for path in ROOT.glob("playbooks/*")}


def test_a_sandbox_that_a_release_made_is_found_unchanged_used_and_removed(lab, ansible, release, tmp_path):
    settings = {"image": lab.image, "network": "bridge", "env": {"LD_X": "held"}, "labels": {"team": "a"}, "pids": 99}
    tasks = [
        task("create", name="box", **settings),
        task("exec", name="box", shell="echo -n old >f; echo -n home >~/g"),
    ]
    made, _ = ansible.play(tasks, ANSIBLE_COLLECTIONS_PATH=release.parents[2]).wait(rc=0).results
    before = lab.left()
    again = lab.create(**settings)
    assert again["changed"] is False
    assert made["sandbox"].items() <= again["sandbox"].items()
    assert lab.fails("exec", name="box", command="sleep 99", timeout=0.5)["stopped"]
    assert (lab.create(**settings)["changed"], lab.left()) == (True, before)
    lab.ok("copy", name="box", src=f"{plant(tmp_path / 'src', {'new': 'sent'})}/")
    assert lab.sh("echo $LD_X $(id -u)") == "held 1000"
    lab.ok("fetch", name="box", src="/work/", dest=str(tmp_path / "dest"))
    assert contents(tmp_path / "dest") == {"repo/f": "old", "repo/new": "sent", "home/g": "home"}
    lab.ok("destroy", name="box")
    assert lab.left() == []


def test_a_release_removes_all_of_a_sandbox_that_is_made_today(lab, ansible, release):
    lab.create(network="bridge")
    lab.container("helper", lab.labels("box", **{f"{lab.prefix}.role": "db"}))
    ansible.play([task("destroy", name="box")], ANSIBLE_COLLECTIONS_PATH=release.parents[2]).wait(rc=0)
    assert lab.left() == []


@pytest.fixture
def released_proxy(lab, release, outside):
    import_released_proxy(lab.client, release)
    yield
    import_helper(lab.client, "proxy")


@pytest.mark.root
@pytest.mark.usefixtures("released_proxy")
@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
def test_a_released_sandbox_with_a_service_and_allow_is_found_restarted_and_removed(lab, ansible, release):
    serve = "cd /data; echo start >>starts; exec httpd -f -p 80"
    web = {"name": "web", "image": lab.image, "command": ["sh", "-c", serve], "writable": ["/data"]}
    web.update(ready="wget -qO- 127.0.0.1/starts", env={"A": "b"})
    settings = {"image": lab.image, "services": [web], "allow": ["files.test"]}
    tasks = [task("create", name="box", **settings), task("info")]
    _, listed = ansible.play(tasks, ANSIBLE_COLLECTIONS_PATH=release.parents[2]).wait(rc=0).results
    before, (was,), (now,) = lab.left(), listed["sandboxes"], lab.ok("info")["sandboxes"]
    assert was.items() <= now.items()
    assert (now["allow"], now["services"]) == (["files.test"], [{"name": "web", "state": "running"}])
    assert not lab.create(**settings)["changed"]
    lab.fails("create", "web's env", name="box", **{**settings, "services": [{**web, "env": {"A": "c"}}]})
    lab.fails("create", "rebuild it with", name="new", image=lab.image, allow=["files.test"])
    import_helper(lab.client, "proxy")
    use = "wget -Y off -qO- web/starts; wget -qO- files.test/hello; ! wget -qO- unlisted.test/hello"
    assert lab.sh(use).split() == ["start", "hello"]
    assert lab.fails("exec", name="box", command="sleep 99", timeout=0.5, on_timeout="restart")["restarted"]
    assert (lab.sh(use).split(), lab.left()) == (["start", "start", "hello"], before)
    lab.ok("destroy", name="box")
    assert lab.left() == []


@pytest.mark.root
@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"], indirect=True)
def test_a_released_cache_and_derived_image_are_found_used_whole_and_removed(lab, ansible, release, make_image):
    def images():
        return {each["Id"] for each in lab.client.images(filters={"label": f"{lab.prefix}.derived=1"})}

    fill = "mkdir -p c/sub ~/.d; echo 1 >c/sub/f; chmod 751 c/sub/f; ln -s sub/f c/soft; echo 2 >~/.d/g"
    show = (
        "find c ~/.d | sort | xargs stat -c '%N %a %u'; stat -c %Y c/sub/f; cat c/soft ~/.d/g; id -un; touch /opt/x/f"
    )
    cache = {"key": "deps ü/1", "paths": ["c", "~/.d"], "save": True}
    settings = {"image": make_image(), "writable": ["/opt/x"], "cache": [cache]}
    tasks = [task("run", **lab.job(fill, show, **settings)), task("info")]
    saved, listed = ansible.play(tasks, ANSIBLE_COLLECTIONS_PATH=release.parents[2]).wait(rc=0).results
    stored, (derived,) = lab.left(), images()
    assert lab.ok("info")["caches"] == listed["caches"] != []
    used = lab.ok("run", **lab.job(show, **settings))
    assert (used["steps"][0]["stdout"], used["warnings"]) == (saved["steps"][1]["stdout"], [])
    assert used["cache"] == [{"key": "deps ü/1", "restored_from": "deps ü/1", "saved": True}]
    assert set(stored) & set(lab.left()) == set()
    assert derived in images()
    lab.ok("prune", caches=True)
    assert (lab.left(), images()) == ([], set())


@pytest.mark.root
@pytest.mark.parametrize("release", ["0.3.0"], indirect=True)
def test_a_released_pipelines_cache_is_used_and_its_results_are_replaced(ansible, pipelines, release):
    cache = "cache: {key: {files: [lock]}, paths: [deps]}"
    plant(pipelines.app, {"lock": "1"})
    today, ansible.environment["ANSIBLE_COLLECTIONS_PATH"] = ROOT / ".collections", release.parents[2]
    earlier = "a: {script: touch deps old, artifacts: {paths: [old]}}\nb: {script: 'true'}"
    pipelines.start(f"{cache}\n{earlier}", trusted=True).wait(rc=0)
    plant(pipelines.dest, {"mine": "kept"})
    ansible.environment["ANSIBLE_COLLECTIONS_PATH"] = today
    pipelines.start(f"{cache}\na: {{script: mv deps new, artifacts: {{paths: [new]}}}}").wait(rc=0)
    reports = ["allow.json", "index.html", "junit.xml", "summary.json"]
    assert sorted(pipelines.files()) == sorted(["a/artifacts/new", "a/job.log", "mine", *reports])
