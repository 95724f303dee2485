"""What ansible-doc says agrees with the code."""

import json
import os
import sys

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.common_options import COMMON
from tests.support.controller import clean_environment
from tests.support.machine import ROOT, sh
from tests.support.modules import MODULES, module, run_module

ANSIBLES_OWN_KEYS = {"failed", "msg", "diff", "warnings", "invocation", "exception"}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    program = os.path.join(os.path.dirname(sys.executable), "ansible-doc")
    full_names = [f"buildhost.sandbox.sandbox_{name}" for name in MODULES]
    found = json.loads(
        sh(program, "--json", *full_names, cwd=ROOT, env=clean_environment(tmp_path_factory.mktemp("doc")), input="")
    )
    return dict(zip(MODULES, (found[name] for name in full_names)))


def shape(options, nested):
    return {
        name: {
            **{key: option.get(key) for key in ("type", "default", "elements")},
            **{key: sorted(option.get(key, [])) for key in ("choices", "aliases")},
            "required": option.get("required", False),
            "options": shape(option.get(nested, {}), nested),
        }
        for name, option in options.items()
    }


@pytest.mark.parametrize("name", MODULES)
def test_the_documented_options_are_the_real_ones(pages, name):
    page = pages[name]["doc"]
    assert shape(page["options"], "suboptions") == shape({**COMMON, **module(name).ARGUMENT_SPEC}, "options")
    assert all("support" in attribute for attribute in page["attributes"].values())


@pytest.mark.parametrize("name", MODULES)
def test_every_returned_key_is_documented(pages, name):
    returned = run_module(name, {"no_such_option": 1}).keys() - ANSIBLES_OWN_KEYS
    assert pages[name]["return"].keys() == returned


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_fit_the_argument_specs(pages, name):
    prefix = "buildhost.sandbox.sandbox_"
    uses = [
        (key.removeprefix(prefix), value)
        for task in yaml.safe_load(pages[name]["examples"])
        for key, value in task.items()
        if key.startswith(prefix)
    ]
    assert name in dict(uses)
    for used, params in uses:
        assert not ArgumentSpecValidator({**COMMON, **module(used).ARGUMENT_SPEC}).validate(params or {}).error_messages


def test_every_module_is_in_the_action_group_and_has_the_action_plugin():
    runtime = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())
    assert runtime["action_groups"]["sandbox"] == [f"sandbox_{name}" for name in MODULES]
    routes = {f"sandbox_{name}": {"action_plugin": "buildhost.sandbox.sandbox"} for name in MODULES}
    assert runtime["plugin_routing"]["modules"] == routes
