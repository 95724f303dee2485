# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What other features need to know of the proxy: its roles, port and uid, and the variables that lead to it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..._base.errors import PreconditionFailed
from ..._base.text.display import quoted
from ..._base.workspace import TRUST
from ..container.container_spec import HOSTNAME

PROXY, RELAY = PROXY_ROLES = ("proxy", "relay")
LOOPBACK = "127.0.0.1"
PROXY_PORT = 63128
PROXY_URL = f"http://127.0.0.1:{PROXY_PORT}"
PROXY_UID = 65531
LOG_MARK = "egress"
MOST_LOGGED = 100_000  # Later requests are not logged, so that a build cannot fill the engine's disk.

BUNDLE, JAVA_STORE, APT_CONFIG = (f"{TRUST}/{name}" for name in ("authorities.pem", "authorities.jks", "apt.conf"))
_JAVA_OPTIONS = "JAVA_TOOL_OPTIONS"
_ALWAYS_DIRECT = f"localhost,127.0.0.1,::1,{HOSTNAME}"
# A user's own value of these comes before ours. Each has its separator, and the start of our part.
_LISTS = {
    "no_proxy": (",", _ALWAYS_DIRECT),
    "NO_PROXY": (",", _ALWAYS_DIRECT),
    _JAVA_OPTIONS: (" ", f"-Djavax.net.ssl.trustStore={JAVA_STORE} -Djavax.net.ssl.trustStoreType=JKS"),
}
BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
)
TRUST_VARIABLES = {
    **dict.fromkeys(BUNDLE_VARIABLES, BUNDLE),
    "APT_CONFIG": APT_CONFIG,
    _JAVA_OPTIONS: _LISTS[_JAVA_OPTIONS][1],
}


def proxy_variables(own_hosts: Iterable[str]) -> dict[str, str]:
    variables = {"http_proxy": PROXY_URL, "https_proxy": PROXY_URL, "no_proxy": ",".join([_ALWAYS_DIRECT, *own_hosts])}
    return {**variables, **{name.upper(): value for name, value in variables.items()}, "NODE_USE_ENV_PROXY": "1"}


def added_to(ours: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Return the user's variables, with our entries added to those that are lists."""
    result = dict(given)
    for name, (separator, start) in _LISTS.items():
        # Programs disagree on which spelling of no_proxy they read, so one stands for both.
        own = given.get(name, given.get(name.swapcase()))
        if own is not None and start in ours.get(name, ""):
            result[name] = own if own == "*" else separator.join(filter(None, [own, ours[name]]))
    return result


def own_part(name: str, value: str) -> str:
    """Return the value without what `added_to` has added."""
    separator, start = _LISTS.get(name, ("", ""))
    return value.partition(start)[0].removesuffix(separator) if start and start in value else value


def keeping_java_options(env: Mapping[str, str], image_env: Mapping[str, str]) -> dict[str, str]:
    """Return a container's variables, with the image's own options for Java kept unless the user has replaced them."""
    if env.get(_JAVA_OPTIONS) == TRUST_VARIABLES[_JAVA_OPTIONS] and _JAVA_OPTIONS in image_env:
        return {**env, **added_to(env, {_JAVA_OPTIONS: image_env[_JAVA_OPTIONS]})}
    return dict(env)


def refuse_proxy_user(user: str, uid: int) -> None:
    """In a sandbox of format 2 the proxy shares the build's PID namespace, where this uid could trace it."""
    if uid == PROXY_UID:
        raise PreconditionFailed(f"user {quoted(user)} is refused: uid {PROXY_UID} runs the proxy.")
