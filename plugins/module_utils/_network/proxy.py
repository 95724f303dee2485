# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The two sidecars that enforce an allow-list. The sandbox itself has no interface but loopback.

build -> relay (the sandbox's loopback) -> a unix socket -> proxy (Squid, on the engine's default bridge)

Neither is in the sandbox's PID namespace, where a process with their uid could trace them and use their network.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence

from .._container.container_spec import HOSTNAME, ContainerSpec, Limits, Readiness
from .._errors import PreconditionFailed
from .._text.display import quoted
from .._units import MIB
from .allow import WEB_PORTS, AllowEntry

DEFAULT_IMAGE = "localhost/buildhost-sandbox-proxy:latest"
PROXY, RELAY = ROLES = ("proxy", "relay")
PROXY_UID = 65531
PORT = 63128
URL = f"http://127.0.0.1:{PORT}"
LOG_MARK = "egress"
MOST_LOGGED = 100_000  # Later requests are not logged, so that a build cannot fill the engine's disk.

_SOCKET = "/dev/shm/proxy.sock"
_SOCAT = "socat -b 131072 -t 60"
_LISTEN = "fork,reuseaddr,backlog=1024"
_NEVER = "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/3 ::/127 fe80::/10 ff00::/8 fd00:ec2::/32"
_PRIVATE = "10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 fc00::/7 fec0::/10"
_PRELUDE = """set -e; export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
for program in squid socat sleep; do
  command -v $program >/dev/null || { echo "proxy_image lacks the program $program."; exit 1; }
done
"""

# Squid logs a tunnel only when it closes, which after a timeout it never does. This script logs each decision at once.
_NOTE = f"""count=0
while read -r host port client verdict; do
  count=$((count + 1)); [ $count -gt {MOST_LOGGED} ] || echo "{LOG_MARK} $verdict $host $port" >&2; echo OK
done"""
_SETTINGS = f"""
http_port 127.0.0.1:{PORT}
visible_hostname sandbox-proxy
pid_filename none
access_log none
cache_log /dev/stderr
debug_options ALL,0
netdb_filename none
mime_table /dev/null
pinger_enable off
cache deny all
cache_mem 0
max_filedescriptors 8192
forwarded_for delete
dns_defnames on
read_timeout 1 day
external_acl_type note ttl=0 negative_ttl=0 cache=0 children-max=1 children-startup=1 queue-size=8192 ipv4 \\
  %>rd %>rP %>p /bin/sh /dev/shm/note
acl note_allowed external note allowed
acl note_refused external note refused
acl never dst {_NEVER}
acl private dst {_PRIVATE}
http_access deny manager
"""


def refuse_proxy_user(user: str, uid: int) -> None:
    """In a sandbox of format 2 the proxy shares the build's PID namespace, where this uid could trace it."""
    if uid == PROXY_UID:
        raise PreconditionFailed(f"user {quoted(user)} is refused: uid {PROXY_UID} runs the proxy.")


def squid_config(allow: Sequence[AllowEntry]) -> str:
    """Return squid.conf. A rule tests name and port before the address, so an unlisted name is never looked up."""
    lines = [_SETTINGS]
    for number, entry in enumerate(allow):
        pattern = entry.host.replace(".", r"\.").replace("*", ".+")
        host = f"dst -n {entry.host}" if entry.is_address else f"dstdom_regex -n -i ^{pattern}$"
        addresses = "!never !private" if entry.is_wildcard else "!never"
        lines += [
            f"acl host{number} {host}",
            f"acl port{number} port {entry.port or ' '.join(map(str, WEB_PORTS))}",
            f"http_access allow host{number} port{number} {addresses} note_allowed",
        ]
    return "\n".join([*lines, "http_access deny note_refused all", "http_access deny all", ""])


def forwarded(allow: Sequence[AllowEntry]) -> list[AllowEntry]:
    """Return the entries that the relay forwards from a loopback address, for clients that cannot use a proxy."""
    return [each for each in allow if each.port and not (each.is_wildcard or each.is_address)]


def loopback_addresses(allow: Sequence[AllowEntry]) -> dict[str, str]:
    return {host: f"127.77.0.{n}" for n, host in enumerate(sorted({each.host for each in forwarded(allow)}), 1)}


def proxy_variables(services: Iterable[str]) -> dict[str, str]:
    direct = ",".join(["localhost", "127.0.0.1", "::1", HOSTNAME, *services])
    variables = {"http_proxy": URL, "https_proxy": URL, "no_proxy": direct}
    return {**variables, **{name.upper(): value for name, value in variables.items()}, "NODE_USE_ENV_PROXY": "1"}


def allow_differences(stored: list[str], allow: Sequence[AllowEntry], missing: list[str]) -> list[tuple[str, str, str]]:
    """Return (setting, actual, wanted) if the allow-list differs. `missing` has the roles of absent sidecars."""
    actual = "cut" if stored and set(missing) & set(ROLES) else ", ".join(stored) or "unset"
    wanted = ", ".join(map(str, allow))
    return [("allow", actual, wanted)] if allow and actual != wanted else []


def proxy_sidecars(allow: Sequence[AllowEntry], image: str, cpus: float | None) -> tuple[ContainerSpec, ContainerSpec]:
    """Return the relay and the proxy. The relay listens only once Squid does, so its port shows both to be ready."""
    proxy = f"""{_PRELUDE}
printf %s {shlex.quote(_NOTE)} >/dev/shm/note; printf %s "$1" >/dev/shm/squid.conf
squid -N -f /dev/shm/squid.conf & squid=$!
until socat -u /dev/null TCP:127.0.0.1:{PORT} 2>/dev/null; do kill -0 $squid 2>/dev/null; sleep 0.01; done
{_SOCAT} UNIX-LISTEN:{_SOCKET},unlink-early,{_LISTEN} TCP:127.0.0.1:{PORT},nodelay 2>/dev/null &
wait $squid"""
    addresses = loopback_addresses(allow)
    forwarders = "".join(
        f"{_SOCAT} TCP-LISTEN:{port},bind={addresses[host]},{_LISTEN} "
        f"PROXY:127.0.0.1:{host}:{port},proxyport={PORT} &\n"
        for host, port in forwarded(allow)
    )
    relay = f"""{_PRELUDE}
until [ -S {_SOCKET} ]; do sleep 0.01; done
exec 2>/dev/null
{forwarders}exec {_SOCAT} TCP-LISTEN:{PORT},bind=127.0.0.1,nodelay,{_LISTEN} UNIX-CONNECT:{_SOCKET}"""
    common = ContainerSpec(
        None, image, f"{PROXY_UID}:{PROXY_UID}", {}, Limits(512 * MIB, cpus, 2048), has_own_lease=True
    )
    ports = tuple((port,) for port in (PORT, *(each.port or 0 for each in forwarded(allow))))
    # Under userns-remap a container can join namespaces of only one user namespace, so the proxy joins the relay's IPC.
    return (
        common._replace(role=RELAY, command=("/bin/sh", "-c", relay), ready=Readiness(ports=ports)),
        common._replace(
            role=PROXY, command=("/bin/sh", "-c", proxy, "sh", squid_config(allow)), on_bridge=True, shares_ipc_of=RELAY
        ),
    )
