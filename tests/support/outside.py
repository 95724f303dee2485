"""The world outside a private engine: a network namespace with its own servers. Every address here is given to it."""

import json
import sys
from pathlib import Path

from .engines import RESOLVER
from .machine import sh, wait_for

PUBLIC, OTHER, PRIVATE, LINK_LOCAL, IPV6 = "203.0.113.10", "203.0.113.11", "10.99.0.10", "169.254.77.10", "2001:db8::10"
ENGINE_HOST = "10.99.1.1"  # In the engine's own namespace.
FORGED = "203.0.113.12"  # Its certificate has the right names, but no known authority has signed it.
UPSTREAM, UPSTREAM_LOGIN = "203.0.113.13", "builds:open sesame/@"  # A proxy, on port 3128.
TOKEN = "s3cr3t-T0ken%41$x"  # What is under /private/ needs this, as a bearer token or as any user's password.
LOOPBACK_RESOLVER = "127.0.0.53"  # There too, as systemd-resolved or dnsmasq would be.
NAMES = {
    **dict.fromkeys(
        ["files.test", "packages.example.org", "git.example.org", "git.test", "wild.test", "a.wild.test"], PUBLIC
    ),
    **dict.fromkeys(["unlisted.test", "notfiles.test", "files.test.other.test", "sub.files.test", "filesxtest"], OTHER),
    **dict.fromkeys(["mirror.test", "private.wild.test"], PRIVATE),
    "registry.test": ENGINE_HOST,
    "forged.test": FORGED,
    "upstream.test": UPSTREAM,
    "closed.test": "203.0.113.1",  # Nothing listens there.
    "link.test": LINK_LOCAL,
    "loop.test": "127.0.0.1",
}
_SERVERS = Path(__file__).with_name("outside_servers.py")
_JOIN = f"""
    ip link set lo up
    ip link add eth0 type veth peer name outside netns 1
    for address in {RESOLVER}/24 {PUBLIC}/24 {OTHER}/24 {FORGED}/24 {UPSTREAM}/24 {PRIVATE}/32 {LINK_LOCAL}/32; do
        ip address add $address dev eth0
    done
    ip address add {IPV6}/64 dev eth0 nodad
    ip link set eth0 up
    ip route add default via 203.0.113.1
    nsenter --target 1 --net sh -ec '
        ip address add 203.0.113.1/24 dev outside; ip address add 2001:db8::1/64 dev outside nodad
        ip address add {ENGINE_HOST}/32 dev lo; ip link set outside up
        ip route add {PRIVATE} dev outside; ip route add {LINK_LOCAL} dev outside'
    mkdir -p /run/sshd
    /usr/sbin/sshd -f /dev/null -h "$0/ssh" -o AuthorizedKeysFile="$0/ssh.pub" -o StrictModes=no -o PidFile=none \\
        -o ForceCommand="cd $0/site; git-shell -c \\"\\$SSH_ORIGINAL_COMMAND\\"" \\
        -o DisableForwarding=yes -o UsePAM=yes
    exec "$@"
"""


class Outside:
    """`site` is the directory that its web servers serve. Its ca.pem is their certificate."""

    def __init__(self, engine):
        self.directory = here = engine.directory / "outside"
        self.site = here / "site"
        self.site.mkdir(parents=True)
        (self.site / "hello").write_text("hello")
        (self.site / "private").symlink_to(".")
        settings = {"names": NAMES, "token": TOKEN, "forged": FORGED, "upstream": UPSTREAM, "login": UPSTREAM_LOGIN}
        (here / "settings.json").write_text(json.dumps(settings))
        for log in ("seen", "requests"):
            (here / log).touch()
        alternatives = "subjectAltName=" + ",".join(f"DNS:{name}" for name in NAMES)
        new = "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"
        for certificate, key in ((self.site / "ca.pem", "key.pem"), (here / "forged.pem", "forged-key.pem")):
            sh(*new, "-subj", "/CN=test", "-addext", alternatives, "-keyout", here / key, "-out", certificate)
        sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", here / "ssh")
        servers = sys.executable, _SERVERS, here
        addresses = RESOLVER, PUBLIC, OTHER, FORGED, UPSTREAM, PRIVATE, LINK_LOCAL, IPV6
        beyond = "unshare", "--net", "sh", "-ec", _JOIN, here, *servers, *addresses
        for argv in (beyond, (*servers, ENGINE_HOST, LOOPBACK_RESOLVER)):
            server = engine.spawn(*argv, log=here / "log")
            wait_for(lambda: self.take() or server.poll() is not None, "the outside's servers")  # noqa: B023
            assert server.poll() is None, (here / "log").read_text()

    def take(self):
        """What the servers have seen since the last time, as lines such as "tcp ADDRESS PORT" and "dns NAME"."""
        with open(self.directory / "seen", "r+") as file:
            lines = set(file.read().splitlines())
            file.truncate(0)
        return lines

    def take_requests(self):
        """The HTTP requests since the last time, each with its address, port, method, path and headers."""
        with open(self.directory / "requests", "r+") as file:
            requests = [json.loads(line) for line in file]
            file.truncate(0)
        return requests
