# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options that describe a sandbox, for sandbox_create and sandbox_run."""

from __future__ import annotations

import re

from ..._model import proxy
from ..._model.allow import Destination, parse_destination
from ..._model.errors import BadInput
from ..._model.labels import LabelKeys
from ..._model.spec import HOSTNAME, WORKSPACE_VOLUME, ContainerSpec, SandboxSpec
from ..._model.units import MIB, parse_size
from ..._text.display import quoted
from . import scalars
from .common import Params, Spec, parse_name
from .container import read_image, read_limits, read_writable
from .scalars import parse_user, require_nonempty
from .services import SERVICES, read_services

MOST_ALLOWED = 200
MOST_FORWARDED = 50

SANDBOX: Spec = {
    "image": {"type": "str", "required": True},
    "pull": {"type": "str", "default": "missing", "choices": ["missing", "never", "always"]},
    "network": {"type": "str", "default": "none", "choices": ["none", "bridge"]},
    "allow": {"type": "list", "elements": "str"},
    "proxy_image": {"type": "str", "default": proxy.DEFAULT_IMAGE},
    **SERVICES,
    "memory": {"type": "raw", "default": "4GiB"},
    "cpus": {"type": "float"},
    "pids": {"type": "int", "default": 512},
    "disk": {"type": "raw"},
    "user": {"type": "str", "default": "1000:1000"},
    "env": {"type": "dict"},
    "labels": {"type": "dict"},
    "runtime": {"type": "str"},
    "writable": {"type": "list", "elements": "str", "default": []},
}


def read_sandbox(params: Params, keys: LabelKeys, name: object, ttl: float) -> SandboxSpec:
    main = ContainerSpec(
        role=None,
        image=read_image("image", params["image"]),
        user=parse_user(require_nonempty("user", params["user"])),
        env=scalars.mapping("env", params["env"]),
        limits=read_limits(params),
        runtime=params["runtime"] or None,
        volumes=(WORKSPACE_VOLUME, *read_writable(params["writable"], "writable", has_keeper=True)),
    )
    labels = scalars.mapping("labels", params["labels"])
    for key in filter(keys.is_reserved, labels):
        raise BadInput(f"labels cannot contain {quoted(key)}: labels under {keys.prefix} are reserved.")
    allow, services = _allow(params), read_services(params)
    for host in services.keys() & {each.host for each in allow}:
        raise BadInput(f"{host} is both a service and an entry of allow. A service needs no entry.")
    helpers = [*services.values()]
    if allow:
        helpers += proxy.proxy_helpers(allow, read_image("proxy_image", params["proxy_image"]), main.limits.cpus)
    if helpers and re.search("runsc|gvisor|kata|krun", main.runtime or ""):
        raise BadInput(
            f"allow and services cannot be used with the runtime {quoted(main.runtime)}: they share the sandbox's "
            "network and processes, and under that runtime each container has a kernel of its own."
        )
    return SandboxSpec(
        name=parse_name(name),
        ttl=ttl,
        pull=params["pull"],
        bridge=params["network"] == "bridge",
        labels=labels,
        containers=(main, *(each._replace(runtime=main.runtime) for each in helpers)),
        allow=allow,
        hosts=(*((host, "127.0.0.1") for host in services), *proxy.loopback_addresses(allow).items()),
        shared_env=tuple(proxy.proxy_variables([HOSTNAME, *services]).items()) if allow else (),
        disk=None if params["disk"] is None else parse_size("disk", params["disk"], least=MIB),
    )


def _allow(params: Params) -> tuple[Destination, ...]:
    given = params["allow"]
    if given is None:
        return ()
    if not 1 <= len(given) <= MOST_ALLOWED or given == [""]:
        raise BadInput(f"allow must have between 1 and {MOST_ALLOWED} entries. For no network, leave it out.")
    if params["network"] == "bridge":
        raise BadInput("allow cannot be combined with network: bridge, which lets everything through.")
    allow = sorted({parse_destination(require_nonempty("An entry of allow", each)) for each in given}, key=str)
    if len(proxy.forwarded(allow)) > MOST_FORWARDED:
        raise BadInput(f"allow has more than {MOST_FORWARDED} names with a port.")
    return tuple(allow)
