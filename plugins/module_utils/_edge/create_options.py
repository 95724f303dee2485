# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options that describe a sandbox, for sandbox_create and sandbox_run."""

from __future__ import annotations

import re

from .._values import scalars
from .._values.blueprint import Blueprint
from .._values.errors import BadInput
from .._values.labels import Labels, checked_name
from .._values.lease import checked_user
from .._values.text import quoted
from .._values.units import MIB, count, size
from .options import Params, Spec, filled

CREATE: Spec = {
    "image": {"type": "str", "required": True},
    "pull": {"type": "str", "default": "missing", "choices": ["missing", "never", "always"]},
    "network": {"type": "str", "default": "none", "choices": ["none", "bridge"]},
    "memory": {"type": "raw", "default": "4GiB"},
    "cpus": {"type": "float"},
    "pids": {"type": "int", "default": 512},
    "user": {"type": "str", "default": "1000:1000"},
    "env": {"type": "dict"},
    "labels": {"type": "dict"},
    "runtime": {"type": "str"},
}


def blueprint(params: Params, labels: Labels, name: object, ttl: float) -> Blueprint:
    image, cpus = filled("image", params["image"]), params["cpus"]
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]{0,511}", image) or "/." in image:
        raise BadInput(f"image must look like debian:12 or registry.example/team/builder:3, not {quoted(image)}.")
    if cpus is not None and not 0.01 <= cpus <= 4096:
        raise BadInput(f"cpus must be between 0.01 and 4096, not {cpus}.")
    return Blueprint(
        name=checked_name(name),
        image=image,
        pull=params["pull"],
        ttl=ttl,
        bridge=params["network"] == "bridge",
        memory=size("memory", params["memory"], least=6 * MIB),
        cpus=cpus and round(cpus, 2),
        pids=count("pids", params["pids"], least=8, most=4_194_304),
        user=checked_user(filled("user", params["user"])),
        env=scalars.mapping("env", params["env"]),
        labels=labels.users_own(params["labels"]),
        runtime=params["runtime"] or None,
    )
