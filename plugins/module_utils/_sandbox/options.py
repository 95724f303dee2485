# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options that describe a sandbox, for sandbox_create and sandbox_run."""

from __future__ import annotations

import re

from .._ansible import scalars
from .._ansible.common_options import Params, Spec, parse_name
from .._ansible.scalars import require_nonempty
from .._container.container_spec import WORKSPACE_VOLUME, ContainerSpec
from .._container.options import parse_user, read_image, read_limits, read_writable
from .._disk.options import DISK, read_disk
from .._errors import BadInput
from .._network import proxy
from .._network.options import NETWORK_OPTIONS, read_allow, read_proxy
from .._resources.labels import LabelKeys
from .._services.options import SERVICES, read_services
from .._text.display import quoted
from .sandbox_spec import SandboxSpec

SANDBOX: Spec = {
    "image": {"type": "str", "required": True},
    "pull": {"type": "str", "default": "missing", "choices": ["missing", "never", "always"]},
    **NETWORK_OPTIONS,
    **SERVICES,
    "memory": {"type": "raw", "default": "4GiB"},
    "cpus": {"type": "float"},
    "pids": {"type": "int", "default": 512},
    **DISK,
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
    allow, services = read_allow(params), read_services(params)
    sidecars = [*services.values(), *read_proxy(params, allow, services, main.limits.cpus)]
    if sidecars and re.search("runsc|gvisor|kata|krun", main.runtime or ""):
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
        containers=(main, *(each._replace(runtime=main.runtime) for each in sidecars)),
        allow=allow,
        hosts=(*((host, "127.0.0.1") for host in services), *proxy.loopback_addresses(allow).items()),
        shared_env=proxy.proxy_variables(services) if allow else {},
        disk=read_disk(params),
    )
