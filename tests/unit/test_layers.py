"""Imports point one way, and only the engine's folder imports the SDK."""

import ast
import re

import pytest

from tests.support.machine import ROOT

# From the top down. What stands on one line does not import its neighbours.
FLOORS = [
    {"action", "callback", "connection", "doc_fragments", "lookup", "modules"},
    {"plugin_utils"},
    {"_ansible"},
    {"_job"},
    {"_sandbox"},
    {"_core"},
    {"_base"},
]
DEPTH = {name: depth for depth, names in enumerate(FLOORS) for name in names}
PLUGINS = ROOT / "plugins"
SOURCES = sorted(path.relative_to(PLUGINS) for path in PLUGINS.rglob("*.py") if path.stat().st_size)


def floor_of(parts):
    """A KeyError later means that a new folder belongs inside one of the FLOORS."""
    return next(part for part in parts if part != "module_utils").removesuffix(".py")


def imports(path):
    """Each as the parts of its full name. Ours start with "plugins"."""
    for node in ast.walk(ast.parse((PLUGINS / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ["plugins", *path.parts][: -node.level] if node.level else []
            source = (node.module or "").removeprefix("ansible_collections.buildhost.sandbox.")
            yield from ([*base, *filter(None, source.split(".")), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", SOURCES, ids=str)
def test_a_file_imports_only_from_its_own_floor_and_those_below(path):
    own = floor_of(path.parts)
    for package, *rest in imports(path):
        if package == "plugins" and floor_of(rest) != own:
            assert DEPTH[floor_of(rest)] > DEPTH[own], rest


def test_only_the_engines_folder_makes_calls():
    callers = {
        str(path.parent) for path in SOURCES if re.search(r"\b(self|engine)\.call\(", (PLUGINS / path).read_text())
    }
    assert callers == {"module_utils/_core/engine"}


@pytest.mark.parametrize("path", SOURCES, ids=str)
def test_a_file_imports_only_the_libraries_of_its_place(path):
    own = floor_of(path.parts)
    is_allowed = {
        "requests": False,
        "urllib3": False,
        "docker": path.match("_core/engine/*"),
        "subprocess": own == "plugin_utils" or path.match("_job/status/*"),
        "ansible": DEPTH[own] <= DEPTH["_ansible"] or path.name.endswith("options.py"),
    }
    assert [package for package, *_ in imports(path) if not is_allowed.get(package, True)] == []
