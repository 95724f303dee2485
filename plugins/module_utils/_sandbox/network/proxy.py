# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The two sidecars that enforce an allow-list. The sandbox itself has no interface but loopback.

build -> relay (the sandbox's loopback) -> unix sockets -> proxy (on the engine's default bridge)

Neither is in the sandbox's PID namespace, where a process with their uid could trace them and use their network.
Secrets are only in files on a volume that the proxy alone mounts.
"""

from __future__ import annotations

import base64
import hashlib
import shlex
from collections.abc import Mapping
from typing import Any

from ..._base.units import MIB
from ..._base.workspace import Entry
from ..container.container_spec import ContainerSpec, Limits, VolumeSpec
from . import haproxy
from .basics import LOG_MARK, PROXY, PROXY_ROLES, PROXY_UID, RELAY
from .proxy_config import (
    AUTHORITIES,
    CERTIFICATE,
    HOSTS,
    PRIVATE,
    SEARCH_DOMAINS,
    SECRETS,
    UPSTREAM_SOCKET,
    proxy_config,
)
from .proxy_spec import ProxySpec, Upstream, basic_authorization
from .relay import relay_command

TRUSTED = f"{PRIVATE}/trusted.pem"  # The sandbox's own authority, and after it the public ones.
_PUBLIC_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
_MORE_AUTHORITIES = f"{PRIVATE}/authorities.pem"
_UPSTREAM_LOGIN = f"{PRIVATE}/upstream-login"
_PBKDF2_ROUNDS = 50_000

# HAProxy's resolver reads neither /etc/hosts nor the search domains by itself.
_READ_NAMES = f"""
while read -r address names; do
  case $address in [0-9a-f:]*) for name in ${{names%%#*}}; do echo "$name $address"; done;; esac
done </etc/hosts >{HOSTS}
while read -r keyword domains; do
  [ "$keyword" != search ] || read -r {" ".join(SEARCH_DOMAINS)} more <<END
$domains
END
done </etc/resolv.conf
export {" ".join(SEARCH_DOMAINS)}
"""


def proxy_sidecars(spec: ProxySpec, hosts: Mapping[str, str], cpus: float | None) -> tuple[ContainerSpec, ...]:
    """Return the relay and the proxy. `hosts` has the address of each of the sandbox's own names."""
    common = ContainerSpec(
        None, spec.image, f"{PROXY_UID}:{PROXY_UID}", {}, Limits(512 * MIB, cpus, 2048), has_own_lease=True
    )
    (command, ready), files = relay_command(spec.allow, hosts), _private_files(spec)
    directory = Entry(PRIVATE, 0o700, PROXY_UID, PROXY_UID)
    entries = [directory, *(Entry(path, 0o600, PROXY_UID, PROXY_UID, content) for path, content in files.items())]
    proxy = common._replace(
        role=PROXY,
        command=("/bin/sh", "-c", _script(spec), "sh", *haproxy.as_arguments(proxy_config(spec))),
        volumes=(VolumeSpec(PRIVATE.rpartition("/")[0], PROXY),) if files else (),
        files=tuple(entries) if files else (),
        on_bridge=True,
        shares_ipc_of=RELAY,  # Under userns-remap a container can join namespaces of only one user namespace.
    )
    return common._replace(role=RELAY, command=command, ready=ready), proxy


def _private_files(spec: ProxySpec) -> dict[str, bytes]:
    secrets: dict[object, str] = {number: each.value for number, each in enumerate(spec.usable_credentials)}
    files = {_MORE_AUTHORITIES: spec.authorities} if spec.authorities else {}
    if spec.upstream and spec.upstream.login:
        secrets["upstream"] = basic_authorization(spec.upstream.login)
        files[_UPSTREAM_LOGIN] = spec.upstream.login.encode()
    if secrets:
        files[SECRETS] = b"".join(
            f"{key} ".encode() + base64.b64encode(secrets[key].encode()) + b"\n" for key in secrets
        )
    return files


def _script(spec: ProxySpec) -> str:
    hosts = sorted({each.host for each in spec.usable_credentials})
    parts = [
        haproxy.PRELUDE,
        _READ_NAMES,
        f"cat {_PUBLIC_AUTHORITIES} {_MORE_AUTHORITIES if spec.authorities else ''} >{AUTHORITIES}",
        _certificate_script(hosts) if hosts else "",
        _upstream_script(spec.upstream) if spec.upstream else "",
        f"exec {haproxy.START}",
    ]
    return "\n".join(parts)


def _certificate_script(hosts: list[str]) -> str:
    """Return shell code that makes an authority at the first start, signs one certificate, and deletes its key."""
    new = "openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650"
    return f"""if [ ! -e {TRUSTED} ]; then
  {new} -subj '/CN=Authority of one sandbox' -keyout /tmp/ca.key -out /tmp/ca.pem \\
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign -addext subjectKeyIdentifier=hash &&
  {new} -subj '/CN=Proxy of one sandbox' -CA /tmp/ca.pem -CAkey /tmp/ca.key -keyout {CERTIFICATE}.key \\
    -out {CERTIFICATE} -addext subjectAltName={",".join(f"DNS:{host}" for host in hosts)} \\
    -addext extendedKeyUsage=serverAuth -addext authorityKeyIdentifier=keyid &&
  rm /tmp/ca.key && cat /tmp/ca.pem {_PUBLIC_AUTHORITIES} >{TRUSTED}.part && mv {TRUSTED}.part {TRUSTED}
fi 2>/tmp/openssl.log || {{ cat /tmp/openssl.log; exit 1; }}"""


def _upstream_script(upstream: Upstream) -> str:
    """Return shell code that opens tunnels through the upstream proxy. HAProxy announces where each should lead."""
    login = f",proxyauthfile={_UPSTREAM_LOGIN}" if upstream.login else ""
    server = f"[{upstream.host}]" if ":" in upstream.host else upstream.host
    # socat 1.7 tells why it has failed in an error, and 1.8 in a warning.
    one_tunnel = f"""read -r host port; case $host in *:*) target=[$host];; *) target=$host;; esac
words=$({haproxy.SOCAT} FD:3 "PROXY:{server}:$target:$port,proxyport={upstream.port},connect-timeout=15{login}" 2>&1) ||
  case $words in *' '[EW]' '*CONNECT*|*' '[EW]' connect'*|*' '[EW]' getaddr'*) printf '%s\\n' \\
    "{LOG_MARK} failed $host $port upstream-${{words#* [EW] }}" >&2; esac"""
    return f"""printf %s {shlex.quote("exec 3<&0; " + one_tunnel)} >/tmp/tunnel
socat UNIX-LISTEN:{UPSTREAM_SOCKET},{haproxy.LISTENING} 'EXEC:sh /tmp/tunnel,nofork' &
until [ -S {UPSTREAM_SOCKET} ]; do sleep 0.01; done"""


def proxy_settings(spec: ProxySpec, salt: str) -> dict[str, str]:
    """Return what a later create compares, by the option's name. A slow digest stands for what may be a password."""

    def digest(value: object) -> str:
        return hashlib.pbkdf2_hmac("sha256", repr(value).encode(), salt.encode(), _PBKDF2_ROUNDS).hex()

    settings = {
        "credentials": spec.usable_credentials,
        "upstream_proxy": spec.upstream,
        "proxy_ca_path": spec.authorities,
    }
    return {option: digest(value) for option, value in settings.items() if value}


def proxy_differences(
    stored: Mapping[str, Any], spec: ProxySpec, salt: str, missing: list[str]
) -> list[tuple[str, str, str]]:
    """Return (setting, actual, wanted) for each difference. `missing` has the roles of absent sidecars."""
    allow = stored.get("allow", [])
    actual = "cut" if allow and set(missing) & set(PROXY_ROLES) else ", ".join(allow) or "unset"
    if actual != (wanted := ", ".join(map(str, spec.allow))):
        return [("allow", actual, wanted)]
    old, new = stored.get("proxy", {}), proxy_settings(spec, salt)
    return [
        (option, "another value" if option in old else "unset", "the value given" if option in new else "unset")
        for option in sorted({*old, *new})
        if old.get(option) != new.get(option)
    ]
