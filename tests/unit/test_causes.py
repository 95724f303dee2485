"""A message gives the real cause of a failed call."""

import http.client

import docker
import pytest

from tests.support import proxy as faults


@pytest.mark.parametrize("length", [400, 200_000])
def test_the_cause_at_the_end_of_a_long_refusal_survives(lab, proxy, length):
    proxy.on("GET /_ping", faults.refuse(500, f"failed to create {'/path' * (length // 5)}: no space left on device"))
    result = lab.fails("prune", "[500] failed to create /path", "...", "/path: no space left on device\n")
    assert len(result["failures"][0]["message"]) == 300


@pytest.mark.parametrize(
    ("words", "setting"),
    [
        ("all predefined address pools have been fully subnetted", "default-address-pools"),
        ("could not find free subnet from subnet pools", "default_subnet_pools"),
    ],
)
def test_an_engine_out_of_subnets_gets_a_hint(lab, proxy, words, setting):
    proxy.on("GET /_ping", faults.refuse(500, words))
    lab.fails("prune", words, setting, "sandbox_prune")


@pytest.mark.parametrize("library", ["requests", "urllib3"])
def test_an_sdk_that_is_too_old_for_its_libraries_is_named(lab, monkeypatch, library):
    """Each patch takes back what a later SDK changed to suit that library."""
    with monkeypatch.context() as patch:
        if library == "requests":
            patch.delattr(docker.transport.basehttpadapter.BaseHTTPAdapter, "get_connection_with_tls_context")
        else:
            patch.setattr(docker.transport.unixconn.UnixHTTPConnection, "request", http.client.HTTPConnection.request)
        result = lab.fails("prune", f"docker {docker.__version__}, requests 2.", "Install docker>=7.1.0")
    assert "cannot reach" not in result["msg"]


def test_a_server_that_is_no_engine_fails_the_first_call(lab, proxy):
    proxy.on("GET /_ping", faults.answer(200, b"<html>"))
    result = lab.fails("prune", "the engine's answer is unreadable", "api-version")
    assert (result["verified"], proxy.calls) == (False, ["GET /_ping"])
