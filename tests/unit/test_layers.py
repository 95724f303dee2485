"""Imports point one way, and only the runner can reach the engine."""

import ast

import pytest

from tests.support.machine import ROOT

LAYERS = ["modules", "_edge", "_ops", "_runner", "_files", "_values"]
SOURCES = sorted(path for path in (ROOT / "plugins").rglob("*.py") if path.parent.name in LAYERS)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_file_imports_nothing_from_above_its_layer(path):
    layer = LAYERS.index(path.parent.name)
    forbidden = {*LAYERS[:layer]}
    if layer > LAYERS.index("_edge"):
        forbidden.add("ansible")
    if path.name != "endpoint.py":
        forbidden |= {"docker", "requests", "urllib3", "subprocess"}
    assert not {part for name in imported(path) for part in name.split(".")} & forbidden


def test_an_sdk_client_is_made_only_inside_a_bounded_call():
    assert [path.name for path in SOURCES if ".client(" in path.read_text()] == ["call.py"]
    assert [path.name for path in SOURCES if " = Call(" in path.read_text()] == ["runner.py"]
