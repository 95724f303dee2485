"""Bad input is refused with its cause, before the first engine call."""

import pytest

TRUE = {"name": "box", "command": "true"}
BOX = {"name": "box", "image": "any"}
JOB = {"image": "any", "steps": [{"name": "one", "command": "true"}]}

REFUSED = [
    *(("destroy", {"name": name}, "name '") for name in ("", "-a", "a/b", "../x", "é", "a" * 64, "a\n", "a b")),
    *(("prune", {"label_prefix": prefix}, "label_prefix") for prefix in ("", None, "a=b", " ")),
    *(
        ("prune", {"timeout": value}, "timeout must")
        for value in (0, "0s", -1, "inf", 1e999, "soon", "1h30", None, True)
    ),
    *(("prune", {"older_than": value}, "older_than") for value in ("", None, 0, [], {})),
    *(("prune", {"labels": value}, "labels") for value in ({}, None, "", {"": "x"})),
    *(("prune", {"expired": value}, "expired") for value in ("", None)),
    *(("destroy", {"name": name}, "quote it") for name in (1.10, False)),
    ("prune", {"docker_host": ""}, "docker_host is empty"),
    ("prune", {"older_than": "1M"}, "minutes or months"),
    ("exec", {**TRUE, "stdin": {"a": "hunter2"}}, "quote it"),
    ("exec", {"name": "box", "command": ["echo", "hi"]}, "use argv"),
    *(("create", {"name": "box", "image": image}, "image") for image in ("", "a b", "x/../../containers/y")),
    ("create", {**BOX, "label_prefix": "p", "labels": {"p.id": "other"}}, "reserved"),
    *(("create", {**BOX, key: 0}, key) for key in ("ttl", "memory", "cpus", "pids")),
    ("create", {**BOX, "user": "65533:1"}, "keeps the lease"),
    ("create", {**BOX, "read_only": "no", "runtime": "runsc"}, "read_only: false cannot be used with the runtime"),
    ("create", {**BOX, "docker": "yes", "runtime": "runsc"}, "docker cannot be used with the runtime"),
    ("create", {**BOX, "docker": True, "services": [{"name": "docker", "image": "i"}]}, "no service can be called"),
    ("create", {**BOX, "docker": True, "pids": 24}, "memory must be at least 128MiB, and pids 100"),
    ("create", {**BOX, "docker": True, "docker_image": ""}, "docker_image"),
    ("create", {**BOX, "setup": "true", "runtime": "runsc"}, "setup cannot be used with the runtime"),
    ("create", {**BOX, "setup": [{"a": "b"}]}, "setup: "),
    ("create", {**BOX, "setup": "true", "setup_max_age": "soon"}, "setup_max_age"),
    (
        "run",
        {"image": "i", "steps": [{"image": "j", "shell": "x"}], "runtime": "runsc"},
        "A step's image cannot be used",
    ),
    ("run", {"image": "i", "steps": [{"image": "-j", "shell": "x"}]}, "image must look like"),
    ("run", {"image": "i", "steps": [{"read_only": False, "shell": "x"}]}, "needs the step to have an image"),
    ("run", {**JOB, "steps": []}, "between 1 and 200"),
    ("run", {**JOB, "steps": [{"name": n, "shell": "x"} for n in range(201)]}, "between 1 and 200"),
    ("run", {**JOB, "steps": [*JOB["steps"], {"name": "late", "shell": "x", "timeout": 0}]}, "Step 2, 'late': timeout"),
    ("run", {**JOB, "steps": [{"name": n, "shell": "x", "max_output": "64m"} for n in "abcde"]}, "adds up to more"),
    ("run", {**JOB, "artifacts": ["out"]}, "needs dest"),
    ("run", {**JOB, "artifacts": ["out"], "dest": __file__}, "is not a directory"),
    ("run", {**JOB, "artifacts": ["../x"], "dest": "."}, "not under /work/repo"),
    ("run", {**JOB, "artifacts": [{"file": "x"}], "dest": "."}, "path and optional"),
    ("run", {**JOB, "src": __file__}, "is not a directory"),
    ("info", {"name": ""}, "name '"),
    ("copy", {"name": "box", "src": "/no/such/file"}, "No such file"),
    ("copy", {"name": "box", "src": ""}, "src is empty"),
    ("fetch", {"name": "box", "src": "x", "dest": ""}, "dest is empty"),
    ("fetch", {"name": "box", "src": "x", "dest": f"{__file__}/x/"}, "is not a directory"),
    ("prune", {"api_timeout": 0}, "api_timeout must be longer than zero"),
    ("prune", {"retry_for": -1}, "retry_for"),
    ("prune", {"docker_host": "ssh://builder"}, "deadlines are not known to hold"),
    ("prune", {"docker_host": "tcp://user:hunter2@127.0.0.1:1"}, "docker_host must look like"),
    ("prune", {"api_version": "1.12"}, "api_version"),
    ("prune", {"docker_host": "tcp://127.0.0.1:1", "tls": True, "client_cert": "/c"}, "together"),
    ("prune", {"docker_host": "tcp://127.0.0.1:1", "validate_certs": True, "ca_path": "/no/ca"}, "not a readable file"),
    ("exec", {"name": "box"}, "exactly one"),
    ("exec", {**TRUE, "shell": "true"}, "not command and shell"),
    ("exec", {"name": "box", "argv": []}, "argv is empty"),
    ("exec", {"name": "box", "shell": " "}, "shell is empty"),
    ("exec", {"name": "box", "command": "echo 'open"}, "No closing quotation"),
    ("exec", {"name": "box", "shell": "x" * 200_000}, "shell is too large"),
    *(("exec", {**TRUE, "env": {"A": value}}, "quote it") for value in (1.5, None, ["hunter2"], {"a": "hunter2"})),
    ("exec", {**TRUE, "env": {"A": "hunter2\0"}}, "NUL"),
    ("exec", {**TRUE, "env": {"A=hunter2": ""}}, "contains '='"),
    ("exec", {**TRUE, "env": {"A": "hunter2" * 20_000}}, "env is too large"),
    ("exec", {**TRUE, "env": {f"V{n}": n for n in range(1001)}}, "more than 1000"),
    ("exec", {**TRUE, "stdin": "hunter2!" * (2**23 + 1)}, "stdin is larger than 64MiB"),
    *(("exec", {**TRUE, "max_output": value}, "max_output") for value in (0, "lots", "1G", -5)),
    *(("exec", {**TRUE, "user": user}, "keeps the lease") for user in (65533, "065533:1")),
    *(("exec", {**TRUE, "user": user}, "user must") for user in ("", "+65533", "a:b:c")),
    ("exec", {**TRUE, "log_path": "/no/such/directory/log"}, "log_path"),
]


@pytest.mark.parametrize(("module", "params", "cause"), REFUSED, ids=lambda value: str(value)[:40])
def test_bad_input_is_refused_before_the_first_call(lab, proxy, module, params, cause):
    result = lab.fails(module, cause, **params)
    assert (proxy.calls, result["changed"]) == ([], False)
    assert "hunter2" not in result["msg"]


@pytest.mark.parametrize("form", ["{}", "unix://{}", "unix://{}/"])
def test_the_engines_address_may_be_typed_loosely(lab, form):
    assert lab.ok("prune", docker_host=form.format(lab.engine.socket), api_version="v1.41", timeout="1 min")["verified"]


def test_docker_variables_are_fallbacks_and_empty_ones_are_unset(lab, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", lab.options.pop("docker_host"))
    monkeypatch.setenv("DOCKER_TLS_VERIFY", "")
    lab.volume("vol", lab.labels("box"))
    lab.ok("prune")
    assert lab.left() == []
