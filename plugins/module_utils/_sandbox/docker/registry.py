# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The registry that stands in for a pipeline's real one. It runs in the sidecar of the engine inside.

HAProxy gives every request to a registry that holds what the run has pushed. Only a pull that finds nothing there goes
on to a second one, which reads from the real registry. So nothing can be published.
"""

from __future__ import annotations

import json
import shlex

from ..network.haproxy import section

PORT = 63080
STORE = "/var/lib/docker-registry"
PUSHED = f"{STORE}/pushed"
_OWN_SOCKET, _ON_DEMAND_SOCKET, _REAL_SOCKET = (f"/tmp/registry/{name}.sock" for name in ("own", "on-demand", "real"))

_ROUTES = "".join(
    [
        section("global", "nbthread 1", "maxconn 200", "no strict-limits"),
        section("defaults", "mode http", "timeout connect 15s", "timeout client 1h", "timeout server 1h"),
        section(
            "frontend requests",
            f"bind 127.0.0.1:{PORT}",
            # A push asks with HEAD whether it may leave a blob out, and what it has pushed has to be whole.
            # METH_GET includes HEAD, and `method GET` does not.
            "use_backend either if METH_GET { path_reg /(manifests|tags)/[^/]+$ }",
            "use_backend either if { method GET } { path_reg /blobs/sha256:[0-9a-f]+$ }",
            "default_backend own",
        ),
        section("backend own", f"server own unix@{_OWN_SOCKET}"),
        section(
            "backend either",
            "balance first",
            "retry-on 404",
            "retries 1",
            "option redispatch 1",
            "option http-server-close",
            f"server own unix@{_OWN_SOCKET}",
            f"server real unix@{_ON_DEMAND_SOCKET}\n",
        ),
    ]
)


def _settings(socket: str, directory: str, **more: object) -> str:
    storage = {"filesystem": {"rootdirectory": directory}, "maintenance": {"uploadpurging": {"enabled": False}}}
    log = {"level": "error", "accesslog": {"disabled": True}}
    return json.dumps({"version": 0.1, "log": log, "http": {"net": "unix", "addr": socket}, "storage": storage, **more})


def _on_demand(name: str) -> str:
    """Return the script for one connection. The second registry asks the real one at its start, or else ends."""
    message = f"this run has not pushed it, and {name} could not be reached"
    body = json.dumps({"errors": [{"code": "MANIFEST_UNKNOWN", "message": message}]})
    headers = f"Content-Type: application/json\\r\\nContent-Length: {len(body)}\\r\\nConnection: close"
    return f"""if mkdir running 2>/dev/null; then
  (docker-registry serve real.yml; rm -f {_REAL_SOCKET}; rmdir running) </dev/null >/dev/null 2>&1 &
fi
while [ -d running ]; do [ ! -S {_REAL_SOCKET} ] || exec socat -b 131072 - UNIX-CONNECT:{_REAL_SOCKET}; sleep 0.02; done
printf 'HTTP/1.1 404 Not Found\\r\\n{headers}\\r\\n\\r\\n%s' {shlex.quote(body)}; exec cat >/dev/null
"""


def start_script(name: str) -> str:
    files = {
        "own.yml": _settings(_OWN_SOCKET, PUSHED),
        "real.yml": _settings(_REAL_SOCKET, f"{STORE}/pulled", proxy={"remoteurl": f"https://{name}"}),
        "haproxy.cfg": _ROUTES,
        "on-demand": _on_demand(name),
    }
    return "\n".join(
        [
            "mkdir /tmp/registry; cd /tmp/registry; export OTEL_TRACES_EXPORTER=none",
            *(f"printf %s {shlex.quote(text)} >{file}" for file, text in files.items()),
            "docker-registry serve own.yml >/dev/null & own=$!",
            f"socat UNIX-LISTEN:{_ON_DEMAND_SOCKET},fork 'EXEC:sh on-demand,nofork' &",
            "haproxy -D -f haproxy.cfg || exit",
            f"until [ -S {_OWN_SOCKET} ]; do kill -0 $own || exit; sleep 0.01; done",
        ]
    )
