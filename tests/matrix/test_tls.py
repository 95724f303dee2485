"""What is particular to TLS. Run with --engine tls."""

import pytest

from tests.support.certificates import make_certificates


@pytest.mark.parametrize("wrong", [["ca_path"], ["client_cert", "client_key"]])
def test_a_wrong_certificate_is_refused_clearly(lab, tmp_path, wrong):
    lab.volume("vol", lab.labels("box"))
    other = make_certificates(tmp_path / "other")
    options = {key: lab.options[key].replace(str(lab.engine.certificates), str(other)) for key in wrong}
    result = lab.fails("prune", "check ca_path, client_cert and client_key", **options)
    assert [(failure["op"], failure["code"]) for failure in result["failures"]] == [("connect", 0)]
    assert lab.left() == ["vol"]


def test_the_docker_variables_are_enough_and_proxy_variables_do_not_interfere(lab, monkeypatch, sockets):
    lab.volume("vol", lab.labels("box"))
    monkeypatch.setenv("DOCKER_HOST", lab.options["docker_host"])
    monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
    monkeypatch.setenv("DOCKER_CERT_PATH", str(lab.engine.certificates))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", f"{sockets}/none")
    lab.options = {"label_prefix": lab.prefix}
    assert lab.ok("prune")["changed"]


def test_a_handshake_that_never_ends_is_a_timeout(lab):
    with lab.engine.frozen():
        assert lab.fails("prune", api_timeout=1)["failures"][0]["timed_out"]
