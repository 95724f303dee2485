# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The shell scripts that start the engine inside. They run in its sidecar, one after the other.

1. The set-up has the sidecar's four capabilities. It makes a nested user namespace with a network of its own, and
   joins that network to the sandbox's.
2. The nested script is root in that namespace, where it can mount but has no power over the sandbox. It runs dockerd.
3. The front is what the set-up turns into, with no capability. It serves the nested network, and ends with dockerd.

inner container -> dockerd's bridge -> veth pair -> the sandbox's loopback (services, the relay), or its bridge
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from ..container.config import DEFAULT_PATH
from ..container.kernel_report import DOCKER_INTERFACE
from ..network.basics import PROXY_PORT
from ..network.haproxy import LISTENING, SOCAT
from ..network.relay import RESOLVER
from . import registry
from .settings import ADDRESS, PORT, DockerSpec

DATA = "/var/lib/docker"
AUTHORITIES = f"{DATA}/authorities.pem"  # Those of proxy_ca_path, for a registry that one of them has signed.
PROFILE = f"{DATA}/seccomp.json"  # Podman has read it when it made the container.
FRONT_UID = 65530
_GATEWAY = "198.18.0.1"  # The sandbox's end of the pair. Inside, it stands for the sandbox's 127.0.0.1.
_REGISTRY_ADDRESS = "198.18.1.1"
_RELAY_RANGE, _RELAY_RANGE_INSIDE = "127.77.0.0", "198.19.0.0"
_DNS_PORT = 63053
_SOCKET = "/run/docker.sock"
_PROGRAMS = "dockerd runc unshare setpriv mount ip iptables-restore dnsmasq socat tini jq"

# runc can write no cgroup here, can mount sysfs only read-only, and can raise no hard limit. jq rounds larger numbers.
_CHANGES = """del(.linux.cgroupsPath, .linux.resources, .process.oomScoreAdj)
| (.mounts[] | select(.type == "sysfs" or .type == "cgroup") | .options) |= . - ["rw"] + ["ro"]
| .process.rlimits |= (. // [] | map(.type as $name | ($ENV[$name] // "9007199254740991" | tonumber) as $most
  | .hard = ([.hard, $most] | min) | .soft = ([.soft, $most] | min)))"""
_HARD_LIMITS = """while read -r x first second x hard x; do [ "$hard" = unlimited ] || case $first$second in
  openfiles) export RLIMIT_NOFILE=$hard;;
  lockedmemory) export RLIMIT_MEMLOCK=$hard;;
  filesize) export RLIMIT_FSIZE=$hard;;
esac; done </proc/self/limits"""
_RUNC = f"""#!/bin/sh
for argument; do
  [ "$before" != --bundle ] || {{
    {_HARD_LIMITS}
    jq {shlex.quote(_CHANGES)} "$argument/config.json" >"$argument/changed.json" &&
      mv "$argument/changed.json" "$argument/config.json" || exit
  }}
  before=$argument
done
PATH=${{PATH#*:}} exec runc "$@"
"""

# A nested root can mount the sidecar's own cgroup. Writing a limit's present value shows whether it could raise it.
_REQUIRE_FIRM_LIMITS = """
mkdir /run/cgroup; type=cgroup2
while IFS=: read -r x controllers x; do case ,$controllers, in *,pids,*) type="cgroup -o $controllers";; esac
done </proc/self/cgroup
unshare --cgroup mount -t $type none /run/cgroup && read -r most </run/cgroup/pids.max ||
  { echo "It cannot be shown that a container inside could not raise its limits."; exit 1; }
if (echo "$most" >/run/cgroup/pids.max) 2>/dev/null; then
  echo "A container inside could raise its own limits. Mount the host's cgroup2 with the option nsdelegate."; exit 1
fi
umount /run/cgroup
"""


def start_command(spec: DockerSpec, services: Sequence[str], *, has_proxy: bool) -> tuple[str, ...]:
    return "/bin/sh", "-c", _set_up(spec), "sh", _nested(spec, has_proxy), _front(spec, services, has_proxy)


def _set_up(spec: DockerSpec) -> str:
    """The nested script says when its namespaces exist, and then waits until they have their ids and their network."""
    return f"""set -e; export PATH={DEFAULT_PATH}
for program in {_PROGRAMS}; do
  command -v $program >/dev/null || {{ echo "docker_image lacks the program $program."; exit 1; }}
done
read -r inside outside count </proc/self/uid_map
[ "$outside" != 0 ] || {{ echo "The engine has given it no user namespace."; exit 1; }}
[ ! -w {registry.STORE} ] || chmod 1777 {registry.STORE}
rm -f {PROFILE}
mkdir /tmp/certs; export SSL_CERT_DIR=/etc/ssl/certs:/tmp/certs; [ ! -e {AUTHORITIES} ] || cp {AUTHORITIES} /tmp/certs
mkfifo /tmp/to-nested /tmp/from-nested
unshare --user --net --keep-caps sh -ec 'echo >&4; read -r x <&3
  exec setpriv --inh-caps=-all unshare --mount --pid --ipc --uts --fork --kill-child sh -ec "$0"' "$1" \\
  3</tmp/to-nested 4>/tmp/from-nested &
exec 3>/tmp/to-nested 4</tmp/from-nested; rm /tmp/to-nested /tmp/from-nested
read -r x <&4 || {{ echo "This host lets a container make no user namespace."; exit 1; }}
for map in uid_map gid_map; do
  ids=$(while read -r inside outside count; do echo $inside $inside $count; done </proc/self/$map)
  echo "$ids" >/proc/$!/$map
done
[ ! -e /sys/class/net/{DOCKER_INTERFACE} ] || ip link delete {DOCKER_INTERFACE} || :
ip -batch - <<END
link add {DOCKER_INTERFACE} type veth peer name eth0 netns $!
address add {_GATEWAY}/30 dev {DOCKER_INTERFACE}
link set {DOCKER_INTERFACE} up
END
echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv4/conf/{DOCKER_INTERFACE}/route_localnet
iptables-restore --noflush <<END
{_rules(spec)}
END
echo >&3
exec setpriv --reuid={FRONT_UID} --regid={FRONT_UID} --clear-groups --inh-caps=-all sh -c "$2" 3>&-
"""


def _rules(spec: DockerSpec) -> str:
    """Return the sandbox's firewall. Nothing is forwarded to the nested network that it has not asked for."""
    from_inside = f"-A PREROUTING -i {DOCKER_INTERFACE}"
    to_registry = "".join(
        f"{from_inside} -d {_registry_address(spec)} -p tcp --dport {port} -j DNAT --to 127.0.0.1:{registry.PORT}\n"
        for port in spec.registry_ports
    )
    return f"""*nat
{from_inside} -d {_GATEWAY} -p udp --dport 53 -j DNAT --to-destination 127.0.0.1:{_DNS_PORT}
{from_inside} -d {_GATEWAY} -p tcp --dport 53 -j DNAT --to-destination 127.0.0.1:{_DNS_PORT}
{from_inside} -d {_GATEWAY} -j DNAT --to-destination 127.0.0.1
{to_registry}{from_inside} -d {_RELAY_RANGE_INSIDE}/16 -j NETMAP --to {_RELAY_RANGE}/16
-A POSTROUTING -s {ADDRESS} ! -o {DOCKER_INTERFACE} -j MASQUERADE
COMMIT
*filter
-A FORWARD -o {DOCKER_INTERFACE} -m conntrack ! --ctstate ESTABLISHED,RELATED -j DROP
COMMIT"""


def _registry_address(spec: DockerSpec) -> str:
    return spec.registry_host if re.fullmatch(r"[0-9.]+", spec.registry_host) else _REGISTRY_ADDRESS


def _nested(spec: DockerSpec, has_proxy: bool) -> str:
    hosts = ["127.0.0.1 localhost", f"{ADDRESS} {' '.join(spec.names)}"]
    flags, direct = [f"--host=unix://{_SOCKET}", "--group=0"], ["localhost", "127.0.0.0/8", *spec.names]
    if spec.registry:
        hosts.append(f"{_registry_address(spec)} {spec.registry_host}")
        flags.append(f"--insecure-registry=http://{spec.registry}")
        direct.append(spec.registry)
    # With these, dockerd also reaches a registry that is listed by its address or by a wildcard with a port.
    url = f"http://{_GATEWAY}:{PROXY_PORT}"
    proxy = f"export HTTP_PROXY={url} HTTPS_PROXY={url} NO_PROXY={','.join(direct)}" if has_proxy else ""
    return f"""exec 3<&-
export LIBMOUNT_FORCE_MOUNT2=always  # With the kernel's newer calls, mount is refused a read-only sysfs.
{_REQUIRE_FIRM_LIMITS}
mount -t proc proc /proc
mkdir /run/sys /run/bin; mount -t sysfs -o ro sysfs /run/sys
mount --rbind /sys/fs/cgroup /run/sys/fs/cgroup; mount --move /run/sys /sys
[ ! -w /sys/fs/cgroup ] || mount -o remount,bind,ro /sys/fs/cgroup  # Rootless Podman leaves it writable.
mount -t tmpfs tmpfs /etc/docker
printf '%s\\n' {shlex.join(hosts)} >/run/hosts; mount --bind /run/hosts /etc/hosts
echo nameserver {_GATEWAY} >/run/resolv.conf; mount --bind /run/resolv.conf /etc/resolv.conf
ip -batch - <<END
link set lo up
address add {ADDRESS}/30 dev eth0
link set eth0 up
route add default via {_GATEWAY}
END
printf %s {shlex.quote(_RUNC)} >/run/bin/runc; chmod 755 /run/bin/runc; PATH=/run/bin:$PATH
unset http_proxy https_proxy no_proxy; {proxy}
(
  until [ -S {_SOCKET} ]; do sleep 0.01; done
  printf 'GET /_ping HTTP/1.0\\r\\n\\r\\n' | socat -t 3600 - UNIX-CONNECT:{_SOCKET},shut-none >/dev/null
  # What Docker's own rules leave goes to loopback, so that a port that is published only there answers too.
  echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet
  iptables --wait --table nat --append PREROUTING -i eth0 -d {ADDRESS} -j DNAT --to 127.0.0.1
  echo >&4; exec {_relay_to(f"UNIX-CONNECT:{_SOCKET}", "0.0.0.0")}
) &
exec tini -- dockerd --log-level=warn {" ".join(flags)}
"""


def _front(spec: DockerSpec, services: Sequence[str], has_proxy: bool) -> str:
    """Its port tells that the engine is ready. dockerd's own would cost a second, for a warning about TLS."""
    names = {**dict.fromkeys(services, _GATEWAY), **dict.fromkeys(spec.names, ADDRESS)}
    records = " ".join(f"--host-record={name},{address}" for name, address in names.items())
    servers = f"--no-resolv --server={RESOLVER}" if has_proxy else ""
    return f"""
dnsmasq --conf-file=/dev/null --no-hosts --pid-file= --log-facility=/dev/null --user= --group= --bind-interfaces \\
  --listen-address=127.0.0.1 --port={_DNS_PORT} --cache-size=0 {records} {servers} \\
  --alias={_RELAY_RANGE},{_RELAY_RANGE_INSIDE},255.255.0.0 4<&- || exit
{registry.start_script(spec.registry) if spec.registry else ""}
read -r x <&4 && {{ {_relay_to(f"TCP:{ADDRESS}:{PORT},retry=100,interval=0.01", "127.0.0.1")} & read -r x <&4; }}
echo "dockerd has ended."; exit 1
"""


def _relay_to(target: str, address: str) -> str:
    """A client that has closed its input, as `docker run` does, may still wait long for output."""
    return f"{SOCAT} -t 2000000 TCP-LISTEN:{PORT},bind={address},nodelay,{LISTENING} {target} 2>/dev/null"
