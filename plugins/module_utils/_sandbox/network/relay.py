# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The relay: all that listens on the loopback of a sandbox with an allow-list. It decides nothing.

- HAProxy is what the proxy variables name. It passes requests on to the proxy, except those for the sandbox itself.
- dnsmasq answers every name with one loopback address, and asks no other server.
- socat passes ports 80 and 443 of that address on to the proxy, which reads the name from the request.
- A name that is listed with a port has an address of its own, so that socat can pass any protocol on for it.
"""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence

from ..._core.engine.podman import EngineTraits
from ..container.config import DEFAULT_PATH, Config, bind_mount
from ..container.container_spec import HOSTNAME, Readiness
from . import haproxy
from .basics import LOOPBACK, PROXY_PORT
from .haproxy import HTTP, LISTENING, SOCAT, TCP, acl, section
from .proxy_spec import HTTP_PORT, HTTPS_PORT, AllowEntry

RESOLVER = "127.0.0.1"  # Without a resolv.conf, this is where a program asks.
_ANY_NAME = "127.77.255.1"
_LAST_LISTENERS = "/tmp/last-listeners"


def forwarded(allow: Sequence[AllowEntry]) -> list[AllowEntry]:
    """Return the entries whose names get a loopback address of their own."""
    return [each for each in allow if each.port and not (each.is_wildcard or each.is_address)]


def loopback_addresses(allow: Sequence[AllowEntry]) -> dict[str, str]:
    return {host: f"127.77.0.{n}" for n, host in enumerate(sorted({each.host for each in forwarded(allow)}), 1)}


def relay_command(allow: Sequence[AllowEntry], hosts: Mapping[str, str]) -> tuple[tuple[str, ...], Readiness]:
    """Return the command, and how to tell that it is ready. It listens only once the proxy does.

    A service may want port 53, 80 or 443 for itself. So beside services, the relay's ready command takes those that are
    still free, once the services are ready.
    """
    addresses, listed = loopback_addresses(allow), forwarded(allow)
    has_services = LOOPBACK in hosts.values()
    web_ports = [HTTP_PORT, HTTPS_PORT] if any(HTTP_PORT in each.ports for each in allow) else [HTTPS_PORT]
    unlisted = [(host, port) for host in addresses for port in web_ports if (host, port) not in listed]
    sockets = {HTTP_PORT: haproxy.HTTP_SOCKET, HTTPS_PORT: haproxy.TLS_SOCKET}
    last = [
        _resolver({**hosts, **addresses}),
        *(_listener(_ANY_NAME, port, f"UNIX-CONNECT:{sockets[port]}") for port in web_ports),
        *(_forwarder(addresses[host], host, port) for host, port in unlisted),
    ]
    ports = [PROXY_PORT, *(each.ports[0] for each in listed)]
    if has_services:
        waits = (f"until grep -q ':{port:04X} 0*:0000 0A' /proc/net/tcp*; do sleep 0.01; done" for port in web_ports)
        later = "\n".join([f"PATH={DEFAULT_PATH}; exec >/dev/null 2>&1", *last, *waits])
        last = [f"printf %s {shlex.quote(later)} >/tmp/part; mv /tmp/part {_LAST_LISTENERS}"]
    script = [
        haproxy.PRELUDE,
        *last,
        *(_forwarder(addresses[each.host], each.host, each.ports[0]) for each in listed),
        *(f"until [ -S {each} ]; do sleep 0.01; done" for each in (haproxy.CONNECT_SOCKET, *sockets.values())),
        f"exec {haproxy.START}",
    ]
    ready = Readiness(
        argv=("/bin/sh", _LAST_LISTENERS) if has_services else (),
        ports=tuple((port,) for port in dict.fromkeys(ports if has_services else ports + web_ports)),
    )
    return ("/bin/sh", "-c", "\n".join(script), "sh", _config(hosts)), ready


def _resolver(known: dict[str, str]) -> str:
    records = " ".join(f"--host-record={name},{address}" for name, address in known.items())
    return (
        f"dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --pid-file= --log-facility=/dev/null --user= --group= "
        f"--bind-interfaces --listen-address={RESOLVER} '--address=/#/{_ANY_NAME}' '--local=/#/' "
        "--address=/invalid/ --address=/localhost/127.0.0.1 --local=/localhost/ "
        f"--host-record={HOSTNAME},127.0.0.1 {records}"
    )


def _listener(address: str, port: int, target: str) -> str:
    return f"{SOCAT} TCP-LISTEN:{port},bind={address},nodelay,{LISTENING} {target} 2>/dev/null &"


def _forwarder(address: str, host: str, port: int) -> str:
    return _listener(address, port, f"PROXY:127.0.0.1:{host}:{port},proxyport={PROXY_PORT},nodelay")


def _config(hosts: Mapping[str, str]) -> str:
    elsewhere = (
        f"set-dst str({at}) if {{ var(txn.host) -m str {name} }}" for name, at in hosts.items() if at != LOOPBACK
    )
    to_inside = (
        f"set-dst str({LOOPBACK})",
        "set-dst var(txn.host) if loopback",
        *elsewhere,
        "set-dst-port var(txn.port)",
    )
    loopback = "acl loopback var(txn.host) -m reg '^127([.][0-9]+){3}$' '^::1$'"
    return haproxy.SETTINGS + "".join(
        [
            section(
                "frontend requests",
                "mode http",
                f"bind 127.0.0.1:{PROXY_PORT}",
                *haproxy.READ_REQUEST,
                *acl("inside", "var(txn.host) -m str", ["localhost", "0.0.0.0", HOSTNAME, *hosts]),
                "acl inside var(txn.host) -m end .localhost",
                loopback.replace("loopback", "inside"),
                f"{HTTP} deny if inside {{ var(txn.port) -m int {PROXY_PORT} }}",  # It would come back here for ever.
                "use_backend to_tunnel_inside if inside METH_CONNECT",
                "use_backend request_inside if inside",
                "use_backend tunnel_outside if METH_CONNECT",
                "default_backend request_outside",
            ),
            section("backend tunnel_outside", "mode http", f"server proxy unix@{haproxy.CONNECT_SOCKET}"),
            section("backend request_outside", "mode http", f"server proxy unix@{haproxy.HTTP_SOCKET}"),
            section(
                "backend request_inside",
                "mode http",
                loopback,
                *(f"{HTTP} {action}" for action in (*to_inside, "set-uri %[pathq]")),
                "server destination 0.0.0.0",
            ),
            section("backend to_tunnel_inside", "mode http", "server relay unix@/tmp/tunnel"),
            section(
                "listen tunnel_inside",
                "bind unix@/tmp/tunnel",
                loopback,
                "tcp-request inspect-delay 30s",
                f"{TCP} reject unless {{ req.len gt 0 }}",
                f"{TCP} set-var(txn.target) {haproxy.CONNECT_TARGET}",
                *haproxy.split_target(TCP),
                *(f"{TCP} {action}" for action in (*to_inside, "lua.answer")),
                "server destination 0.0.0.0\n",
            ),
        ]
    )


def with_relay_as_resolver(config: Config, traits: EngineTraits) -> Config:
    """Return the config of a container on the network of a sandbox that has an allow-list."""
    host = config["HostConfig"]
    if not traits.writes_resolv_conf_without_network:  # This hides the image's own file, which may name any server.
        host = {**host, "Mounts": [*host["Mounts"], bind_mount("/dev/null", "/etc/resolv.conf")]}
    elif host["NetworkMode"] == "none":  # A container that joins this one's network gets its file.
        host = {**host, "Dns": [RESOLVER], "DnsSearch": ["."]}
    return {**config, "HostConfig": host}
