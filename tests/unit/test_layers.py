"""Imports point one way, and only the runner can reach the engine."""

import ast
import threading

import docker
import pytest

from tests.support.machine import ROOT

# From the top down. What stands on one line does not import its neighbours.
LAYERS = [
    {"action", "connection", "doc_fragments", "modules", "_reaper.py"},
    {"plugin_utils"},
    {"_ansible"},
    {"_ops/job"},
    {"_ops/create", "_ops/execute", "_ops/transfer", "_ops/cache"},
    {"_ops/helper"},
    {"_ops/info", "_ops/teardown"},
    {"_ops/common"},
    {"_link"},
    {"_engine", "_files"},
    {"_model"},
    {"_text"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
PLUGINS = ROOT / "plugins"
SOURCES = sorted(path.relative_to(PLUGINS) for path in PLUGINS.rglob("*.py") if path.stat().st_size)


def layer_of(parts):
    """A KeyError later means that a new folder needs its place in LAYERS."""
    parts = [part for part in parts if part != "module_utils"]
    return "/".join(parts[: 2 if parts[0] == "_ops" else 1])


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
def test_a_file_imports_only_from_its_own_folder_and_the_layers_below(path):
    own = layer_of(path.parts)
    forbidden = {"requests", "urllib3"}
    forbidden |= {"subprocess"} if own != "plugin_utils" else set()
    forbidden |= {"ansible"} if DEPTH[own] > DEPTH["_ansible"] else set()
    forbidden |= {"docker"} if own != "_engine" else set()
    for package, *rest in imports(path):
        assert package not in forbidden
        if package == "plugins" and layer_of(rest) != own:
            assert DEPTH[layer_of(rest)] > DEPTH[own], rest


def test_the_sdk_sends_nothing_from_a_thread_that_could_not_be_abandoned(real_lab, tmp_path, monkeypatch):
    send = docker.APIClient.send

    def noting_the_thread(*given, **options):
        with open(tmp_path / "threads", "a") as file:
            print(threading.current_thread().daemon, file=file)
        return send(*given, **options)

    (tmp_path / "src").mkdir()
    job = real_lab.job("touch out", src=f"{tmp_path}/src", artifacts=["out"], dest=str(tmp_path), network="bridge")
    with monkeypatch.context() as patch:
        patch.setattr(docker.APIClient, "send", noting_the_thread)
        real_lab.ok("run", **job)
    assert set((tmp_path / "threads").read_text().split()) == {"True"}
