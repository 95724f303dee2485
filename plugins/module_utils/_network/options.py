# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options `network`, `allow` and `proxy_image`."""

from __future__ import annotations

from collections.abc import Collection

from .._ansible.common_options import Params, Spec
from .._ansible.scalars import require_nonempty
from .._container.container_spec import ContainerSpec
from .._container.options import read_image
from .._errors import BadInput
from . import proxy
from .allow import AllowEntry, parse_allow_entry

MOST_ALLOWED = 200
MOST_FORWARDED = 50


NETWORK_OPTIONS: Spec = {
    "network": {"type": "str", "default": "none", "choices": ["none", "bridge"]},
    "allow": {"type": "list", "elements": "str"},
    "proxy_image": {"type": "str", "default": proxy.DEFAULT_IMAGE},
}


def read_allow(params: Params) -> tuple[AllowEntry, ...]:
    given = params["allow"]
    if given is None:
        return ()
    if not 1 <= len(given) <= MOST_ALLOWED or given == [""]:
        raise BadInput(f"allow must have between 1 and {MOST_ALLOWED} entries. For no network, leave it out.")
    if params["network"] == "bridge":
        raise BadInput("allow cannot be combined with network: bridge, which lets everything through.")
    allow = sorted({parse_allow_entry(require_nonempty("An entry of allow", each)) for each in given}, key=str)
    if len(proxy.forwarded(allow)) > MOST_FORWARDED:
        raise BadInput(f"allow has more than {MOST_FORWARDED} names with a port.")
    return tuple(allow)


def read_proxy(
    params: Params, allow: tuple[AllowEntry, ...], services: Collection[str], cpus: float | None
) -> tuple[ContainerSpec, ...]:
    for host in set(services) & {each.host for each in allow}:
        raise BadInput(f"{host} is both a service and an entry of allow. A service needs no entry.")
    return proxy.proxy_sidecars(allow, read_image("proxy_image", params["proxy_image"]), cpus) if allow else ()
