"""The allow-list, judged at the servers outside."""

import hashlib
import io
import json
import sys
import tarfile
import zipfile

import pytest

from tests.support.clocks import longer
from tests.support.machine import sh, wait_for
from tests.support.outside import ENGINE_HOST, IPV6, LINK_LOCAL, OTHER, PRIVATE, PUBLIC
from tests.support.trees import plant

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("workloads")]

ALLOW = [
    "Files.Test.",
    "https://mirror.test/",
    "*.wild.test",
    f"{OTHER}:8081",
    "git.test:8081",
    "link.test",
    "loop.test",
]
REACHED = {
    "files.test": f"{PUBLIC} 80",
    "mirror.test": f"{PRIVATE} 80",
    "a.wild.test": f"{PUBLIC} 80",
    f"{OTHER}:8081": f"{OTHER} 8081",
    "git.test:8081": f"{PUBLIC} 8081",
}
REFUSED = {
    **dict.fromkeys(["unlisted.test", "notfiles.test", "files.test.other.test", "sub.files.test"], f"{OTHER} 80"),
    "files.test:8081": f"{PUBLIC} 8081",
    "git.test": f"{PUBLIC} 80",
    "wild.test": f"{PUBLIC} 80",
    PUBLIC: f"{PUBLIC} 80",
    OTHER: f"{OTHER} 80",
    "private.wild.test": f"{PRIVATE} 80",
    "link.test": f"{LINK_LOCAL} 80",
    ENGINE_HOST: f"{ENGINE_HOST} 80",
}


def get(*hosts):
    return "".join(f"wget -qO- http://{host}/hello 2>/dev/null || echo -n refused; echo\n" for host in hosts)


def connections(seen):
    return {line.removeprefix("tcp ") for line in seen if not line.startswith("dns")}


def test_only_what_is_listed_is_reached_and_only_its_names_are_looked_up(lab, outside):
    control = lab.ok("run", **lab.job(get(*REFUSED), network="bridge"))
    assert control["steps"][0]["stdout"].split() == ["hello"] * len(REFUSED)
    assert connections(outside.take()) == set(REFUSED.values())
    refused = [*REFUSED, "loop.test", "filesxtest"]
    result = lab.fails(
        "run", "The allow-list refused unlisted.test:80, ", **lab.job(get(*refused) + "false", allow=ALLOW)
    )
    assert result["steps"][0]["stdout"].split() == ["refused"] * len(refused)
    assert outside.take() == {"dns private.wild.test", "dns link.test", "dns loop.test"}
    result = lab.ok("run", **lab.job(get(*REACHED, "files.test", "unlisted.test"), allow=ALLOW))
    assert connections(outside.take()) == set(REACHED.values())
    assert result["egress"][:2] == [
        {"host": "unlisted.test", "port": 80, "allowed": False, "count": 1},
        {"host": "files.test", "port": 80, "allowed": True, "count": 2},
    ]
    assert (len(result["egress"]), lab.left()) == (6, [])


def test_a_star_lets_any_public_host_through_and_no_other_sandbox(lab, outside):
    neighbour = lab.container("neighbour", {}, network="bridge", command=["httpd", "-f", "-vv", "-h", "/data"])
    (address,) = [
        each["IPAddress"] for each in lab.client.inspect_container(neighbour)["NetworkSettings"]["Networks"].values()
    ]
    hosts = ["unlisted.test", PUBLIC, "files.test:8081", "mirror.test", ENGINE_HOST, "link.test", "loop.test", address]
    result = lab.ok("run", **lab.job(get(*hosts), allow="*"))
    assert result["steps"][0]["stdout"].split() == ["hello"] * 2 + ["refused"] * 6
    assert (connections(outside.take()), lab.client.logs(neighbour)) == ({f"{OTHER} 80", f"{PUBLIC} 80"}, b"")
    lab.ok("run", **lab.job(get(address), allow=[address]))
    wait_for(lambda: b"/hello" in lab.client.logs(neighbour), "the control")


BYPASS = f"""
import socket
def attempt(kind, address, port, data=b"x"):
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind) as sock:
            sock.settimeout(5); sock.connect((address, port)); sock.send(data)
    except OSError as error:
        print(error.errno)
for address in ("{PUBLIC}", "{IPV6}", "{ENGINE_HOST}"):
    attempt(socket.SOCK_STREAM, address, 80)
    attempt(socket.SOCK_DGRAM, address, 9999)
attempt(socket.SOCK_DGRAM, "203.0.113.53", 53, bytes(12) + b"\\4leak\\0\\0\\1\\0\\1")
"""


def test_nothing_leaves_beside_the_proxy(lab, outside, debian):
    sh(*lab.engine.inside(sys.executable, "-c", BYPASS))
    seen = set()
    wait_for(lambda: seen.update(outside.take()) or len(seen) == 7, "the control")
    steps = {"argv": ["python3", "-c", BYPASS]}, "! getent hosts files.test"
    result = lab.ok("run", **lab.job(*steps, image=debian, allow=["files.test", "*"]))
    assert (len(result["steps"][0]["stdout"].split()), outside.take()) == (7, set())


def helper(lab, role):
    (found,) = [entry["Id"] for (kind, name), entry in lab.objects().items() if name.endswith(f"_{role}")]
    return found


def test_a_dead_proxy_means_no_network_until_a_create_and_a_cut_stays_cut(lab, outside):
    settings = {"allow": ["files.test", "git.test:8081"]}
    made = lab.create(**settings)["sandbox"]
    assert (made["allow"], lab.create(allow=settings["allow"][::-1])["changed"]) == (settings["allow"], False)
    lab.fails("create", "allow is files.test, git.test:8081, not x.test", name="box", image=lab.image, allow=["x.test"])
    lab.fails("create", "proxy_image is", name="box", image=lab.image, proxy_image=lab.image, **settings)
    lab.fails("exec", "runs the proxy", name="box", command="true", user="65531")
    lab.client.kill(helper(lab, "proxy"))
    assert (lab.sh(get("files.test")), outside.take()) == ("refused", set())
    assert (lab.create(**settings)["changed"], lab.sh(get("files.test"))) == (True, "hello")
    assert lab.fails("exec", name="box", command="sleep 99", timeout=0.5, on_timeout="restart")["restarted"]
    assert lab.sh(f"unset http_proxy; {get('git.test:8081')}") == "hello"
    lab.sh("wget -qO got http://files.test/endless >/dev/null 2>&1 & until [ -s got ]; do sleep 0.1; done")
    assert (lab.create()["changed"], lab.create()["changed"]) == (True, False)
    lab.sh("while pidof wget; do sleep 0.1; done")
    lab.fails("exec", name="box", command="sleep 99", timeout=0.5, on_timeout="restart")
    outside.take()
    assert (lab.sh(get("files.test")), outside.take()) == ("refused", set())
    lab.fails("create", "allow is cut", name="box", image=lab.image, **settings)


def test_a_step_cuts_the_list_and_egress_has_a_transfer_that_was_open_at_a_deadline(lab, outside):
    later = get("files.test"), {"shell": get("files.test"), "network": "none"}
    for seconds in longer(2):
        hangs = {"shell": "wget -qO- http://files.test/endless", "timeout": seconds, "allow_failure": True}
        result = lab.ok("run", **lab.job(hangs, *later, allow=ALLOW))
        if result["steps"][0]["stdout_bytes"]:
            break
    assert [step["stdout"] for step in result["steps"][1:]] == ["hello", "refused"]
    assert result["egress"] == [{"host": "files.test", "port": 80, "allowed": True, "count": 2}]


def test_a_job_that_lacks_an_artifact_names_what_was_refused_but_no_secret(lab, outside, tmp_path):
    job = lab.job(get("unlisted.test", "$T"), secrets={"T": "Secret-Token"}, artifacts=["absent"], dest=str(tmp_path))
    result = lab.fails("run", "refused unlisted.test:80, ********:80", **job, allow=["files.test"])
    assert "secret-token" not in json.dumps(result).lower()


def test_names_from_the_build_are_bounded_and_stay_text(lab, outside):
    ask = r"printf 'CONNECT %s:443 HTTP/1.1\r\n\r\n' $1 | nc 127.0.0.1 ${http_proxy##*:} >/dev/null"
    script = f"ask() {{ {ask}; }}; ask '{{{{7*7}}}}'; ask %1b%0a; for n in $(seq 210); do ask $n.test; done; false"
    result = lab.fails("run", "and 190 more", **lab.job(script, allow=["files.test"]))
    assert (len(result["egress"]), all(each["host"].isprintable() for each in result["egress"])) == (200, True)
    assert "egress is incomplete" in result["warnings"][0]


def publish(site):
    """A wheel in a package index, a package in an npm registry, and a git repository."""
    wheel = "dep-1-py3-none-any.whl"
    plant(site, {"simple/dep/index.html": f'<a href="/{wheel}">{wheel}</a>', "repo/README": "cloned"})
    with zipfile.ZipFile(site / wheel, "w") as archive:
        archive.writestr("dep.py", "print('wheel')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1",
            "WHEEL": "Wheel-Version: 1.0",
            "RECORD": "",
        }.items():
            archive.writestr(f"dep-1.dist-info/{name}", text)
    manifest = {"name": "dep", "version": "1.0.0"}
    with tarfile.open(site / "dep.tgz", "w:gz") as tar:
        for name, text in {"package.json": json.dumps(manifest), "index.js": "console.log('npm')"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    dist = {
        "tarball": "https://files.test/dep.tgz",
        "shasum": hashlib.sha1((site / "dep.tgz").read_bytes()).hexdigest(),
    }
    versions = {"1.0.0": {**manifest, "dist": dist}}
    plant(site, {"npm/dep": json.dumps({"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": versions})})
    for command in ("init", "add --all", "commit --message test", "update-server-info"):
        sh("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *command.split(), cwd=site / "repo")


def test_pip_git_curl_and_npm_need_no_proxy_settings_of_their_own(lab, outside, toolchain, tmp_path):
    publish(outside.site)
    src = plant(tmp_path, {"ca.pem": (outside.site / "ca.pem").read_text()})
    trust = dict.fromkeys(["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS"], "/work/repo/ca.pem")
    over_ssh = [
        'umask 077; echo "$KEY" >/tmp/key',
        "GIT_SSH_COMMAND='ssh -i /tmp/key -o StrictHostKeyChecking=no' git clone -q root@git.test:repo b; cat b/README",
    ]
    steps = [
        "curl -fsS https://files.test/hello",
        "python3 -m pip install -q --target py --index-url https://files.test/simple dep; python3 py/dep.py",
        "git clone -q https://files.test/repo/.git a; cat a/README",
        {"script": over_ssh, "secrets": {"KEY": (outside.directory / "ssh").read_text()}},
        "npm install --silent --no-audit --registry https://files.test/npm/ dep; node node_modules/dep",
    ]
    result = lab.ok("run", image=toolchain, src=str(src), env=trust, steps=steps, allow=["files.test", "git.test:22"])
    assert [step["stdout"] for step in result["steps"]] == ["hello", "wheel", "cloned", "cloned", "npm"]
    assert {(each["host"], each["port"]) for each in result["egress"] if each["allowed"]} == {
        ("files.test", 443),
        ("git.test", 22),
    }


def test_an_image_that_lacks_the_programs_is_refused(lab):
    lab.fails("run", "proxy_image lacks the program squid", **lab.job("true", allow=["a.test"], proxy_image=lab.image))
    assert lab.left() == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"allow": []}, "between 1 and 200"),
        ({"allow": ["a.test"], "network": "bridge"}, "cannot be combined"),
        ({"allow": ["a.test"], "runtime": "runsc"}, "a kernel of its own"),
        *(
            ({"allow": [entry]}, "never let through")
            for entry in ("127.0.0.1:80", "[::ffff:169.254.77.1]", "localhost")
        ),
        *(
            ({"allow": [entry]}, "must look like")
            for entry in (
                "a.test/path",
                "a.test:0",
                "a.*.test",
                "a\nhttp_access allow all",
                "127.1",
                ".a.test",
                "$(x):1",
            )
        ),
        ({"services": [{"name": "db", "image": "x"}] * 2}, "Entry 2 of services"),
        ({"services": [{"name": "a b", "image": "x"}]}, "must be a host name"),
    ],
)
def test_bad_input_is_refused_before_any_call(fake_lab, sockets, options, words):
    assert (
        fake_lab.fails("run", words, **fake_lab.job("true", **options), docker_host=f"{sockets}/none")["failures"] == []
    )
