"""A module packs only what it can use, and a task loads only what it does use."""

import json
import subprocess
import sys

import pytest

from tests.support.machine import ROOT
from tests.unit.test_layers import PLUGINS, SOURCES, imports

PACKAGE = "ansible_collections.buildhost.sandbox.plugins"
BY_NAME = {".".join(path.with_suffix("").parts): path for path in SOURCES}
RUN_AND_LIST = """
import atexit, importlib, json, sys
listing = sys.argv.pop()
atexit.register(lambda: open(listing, "w").write(json.dumps(list(sys.modules))))
importlib.import_module(sys.argv.pop()).main()
"""
OPTIONAL = {
    *("_core.link.server", "_core.link.files", "_core.link.controller_log", "_core.link.wire"),
    *("_sandbox.network.proxy", "_sandbox.network.relay", "_sandbox.network.cut", "_sandbox.network.trust"),
    *("_sandbox.network.egress", "_sandbox.services.readiness", "_sandbox.restart", "_sandbox.images.untrusted"),
    *("_sandbox.step.diagnosis", "_sandbox.step.script", "_job.own_container", "_job.transfer"),
    *("_job.cache.restore", "_job.cache.save", "_job.git.clone", "_job.setup.prepare"),
    *("_sandbox.docker.options", "_sandbox.docker.settings", "_sandbox.docker.sidecar", "_sandbox.docker.scripts"),
    *("_job.source.copy", "_job.artifacts.collect", "_base.files.destination", "_base.files.source"),
}


def packed(module):
    """Ansible's rule: every import counts, wherever it stands, and each imported name may be a module."""
    found = [f"modules.{module}"]
    for name in found:
        for package, *parts in imports(BY_NAME[name]):
            candidates = {".".join(parts), ".".join(parts[:-1])} if package == "plugins" else set()
            found += sorted(candidates & BY_NAME.keys() - set(found))
    return found


def loaded(module, params, tmp_path):
    """Return the task's result, and the files of module_utils that a fresh Python has imported for it."""
    ran = subprocess.run(
        [sys.executable, "-c", RUN_AND_LIST, f"{PACKAGE}.modules.{module}", tmp_path / "loaded"],
        input=json.dumps({"ANSIBLE_MODULE_ARGS": {**params, "_ansible_no_log": True}}).encode(),
        stdout=subprocess.PIPE,
        cwd=ROOT / ".collections",
    )
    names = json.loads((tmp_path / "loaded").read_text())
    return json.loads(ran.stdout), {name.removeprefix(f"{PACKAGE}.module_utils.") for name in names}


@pytest.mark.parametrize(
    ("module", "most"), [("sandbox_exec", 8620), ("sandbox_destroy", 4330), ("sandbox_prune", 4950)]
)
def test_a_module_packs_no_more_lines_than_it_needs(module, most):
    assert sum(len((PLUGINS / BY_NAME[name]).read_text().splitlines()) for name in packed(module)) <= most


def test_destroy_needs_only_the_lowest_two_floors_and_the_top_one():
    floors = {name.split(".")[1] for name in packed("sandbox_destroy")[1:]}
    assert floors == {"_base", "_core", "_ansible"}


def test_the_optional_features_exist():
    assert {f"module_utils.{name}" for name in OPTIONAL} - BY_NAME.keys() == set()


def test_a_plain_exec_loads_no_optional_feature(lab, tmp_path):
    lab.create()
    result, names = loaded("sandbox_exec", {**lab.options, "name": "box", "shell": "true"}, tmp_path)
    assert result["rc"] == 0
    assert names & OPTIONAL == set()


def test_a_short_job_loads_no_optional_feature(lab, tmp_path):
    result, names = loaded("sandbox_run", {**lab.options, **lab.job("true")}, tmp_path)
    assert result["rc"] == 0
    assert names & OPTIONAL == set()


def test_the_worker_loads_what_its_jobs_need_before_it_forks(tmp_path):
    _, names = loaded("pipeline_worker", {}, tmp_path)
    # A pipeline's job gets its files from the worker, and has no src, dest or link of its own.
    unused = {"_core.link.server", "_core.link.files", "_core.link.controller_log", "_job.artifacts.collect"}
    only_with_docker = {name for name in OPTIONAL if ".docker." in name}
    assert OPTIONAL - names - unused - {"_base.files.destination"} == only_with_docker


@pytest.mark.parametrize("name", sorted(OPTIONAL))
def test_an_optional_feature_can_be_the_first_import(name):
    subprocess.run(
        [sys.executable, "-c", f"import {PACKAGE}.module_utils.{name}"], cwd=ROOT / ".collections", check=True
    )


def test_the_reaper_has_no_late_import():
    """Its bundle has only the files that importing it loads."""
    script = "import sys, reaper; print(*sys.modules)"
    env = {"PYTHONPATH": f"{PLUGINS}:{ROOT}/roles/sandbox_reaper/files", "PYTHONDONTWRITEBYTECODE": "1"}
    names = set(subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split())
    for name in names & BY_NAME.keys():
        wanted = {".".join(parts[1:end]) for parts in imports(BY_NAME[name]) for end in (-1, None)}
        assert wanted & BY_NAME.keys() - names == set(), name
