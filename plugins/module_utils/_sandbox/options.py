# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options that describe a sandbox, for sandbox_create and sandbox_run."""

from __future__ import annotations

import re

from .._base import scalars
from .._base.errors import BadInput
from .._base.scalars import Params, Spec, parse_name, require_nonempty
from .._base.text.display import quoted
from .._core.resources.labels import LabelKeys
from .container.accounts import parse_user
from .container.container_spec import DEFAULT_USER, WORKSPACE_VOLUME, ContainerSpec, host_names
from .container.options import READ_ONLY, read_image, read_limits, read_read_only, read_writable
from .disk.limits import DISK, read_disk
from .images.names import DOCKER_IMAGE
from .images.pull import PULL, read_pull
from .network.options import NETWORK_OPTIONS, read_proxy
from .sandbox_spec import SandboxSpec
from .services.options import SERVICES, read_services

SANDBOX: Spec = {
    "image": {"type": "str", "required": True},
    **PULL,
    **NETWORK_OPTIONS,
    **SERVICES,
    "memory": {"type": "raw", "default": "4GiB"},
    "cpus": {"type": "float"},
    "pids": {"type": "int", "default": 512},
    **DISK,
    "user": {"type": "str"},
    **READ_ONLY,
    "trust_image": {"type": "bool", "default": True},
    "docker": {"type": "bool", "default": False},
    "docker_image": {"type": "str", "default": DOCKER_IMAGE},
    "env": {"type": "dict"},
    "labels": {"type": "dict"},
    "runtime": {"type": "str"},
    "writable": {"type": "list", "elements": "str", "default": []},
}


def read_sandbox(params: Params, keys: LabelKeys, name: object, ttl: float) -> SandboxSpec:
    read_only = read_read_only(params)
    main = ContainerSpec(
        role=None,
        image=read_image("image", params["image"]),
        user=read_user(params["user"], read_only),
        env=scalars.mapping("env", params["env"]),
        limits=read_limits(params),
        runtime=params["runtime"] or None,
        volumes=(WORKSPACE_VOLUME, *read_writable(params["writable"], "writable", has_keeper=True)),
        read_only=read_only,
    )
    labels = scalars.mapping("labels", params["labels"])
    for key in filter(keys.is_reserved, labels):
        raise BadInput(f"labels cannot contain {quoted(key)}: labels under {keys.prefix} are reserved.")
    services = read_services(params)
    own_hosts, docker = host_names(services.values()), None
    if params["docker"]:
        from .docker.options import read_docker

        require_shared_kernel(main.runtime, "docker")
        docker = read_docker(params, main.limits, own_hosts)
        own_hosts += docker.names
    proxy = read_proxy(params, own_hosts)
    if services or proxy.allow or not read_only:
        require_shared_kernel(main.runtime, "allow and services" if services or proxy.allow else "read_only: false")
    if not (trusts_images := params["trust_image"] is not False):
        require_shared_kernel(main.runtime, "trust_image: false")
    return SandboxSpec(
        name=parse_name(name),
        ttl=ttl,
        pull=read_pull(params),
        bridge=params["network"] == "bridge",
        labels=labels,
        containers=(main, *(each._replace(runtime=main.runtime) for each in services.values())),
        proxy=proxy,
        disk=read_disk(params),
        trusts_images=trusts_images,
        docker=docker,
    ).with_own_sidecars()


def read_user(given: str | None, read_only: bool) -> str:
    """Return the user that commands run as, or "" for the image's own."""
    if given is None:
        return DEFAULT_USER if read_only else ""
    return parse_user(require_nonempty("user", given))


def require_shared_kernel(runtime: str | None, options: str) -> None:
    if re.search("runsc|gvisor|kata|krun", runtime or ""):
        raise BadInput(
            f"{options} cannot be used with the runtime {quoted(runtime)}: that needs containers which share their "
            "network or processes, and under that runtime each container has a kernel of its own."
        )
