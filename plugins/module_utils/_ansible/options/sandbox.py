# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options that describe a sandbox, for sandbox_create and sandbox_run."""

from __future__ import annotations

import re

from ..._model.errors import BadInput
from ..._model.labels import LabelKeys
from ..._model.spec import WORKSPACE_VOLUME, ContainerSpec, Limits, SandboxSpec, VolumeSpec
from ..._model.units import MIB, parse_count, parse_size
from ..._model.writable import parse_writable
from ..._text.display import quoted
from . import scalars
from .common import Params, Spec, parse_name
from .scalars import parse_user, require_nonempty

MOST_WRITABLE = 20

SANDBOX: Spec = {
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
    "writable": {"type": "list", "elements": "str", "default": []},
}


def read_sandbox(params: Params, keys: LabelKeys, name: object, ttl: float) -> SandboxSpec:
    main = ContainerSpec(
        role=None,
        image=_image(params["image"]),
        user=parse_user(require_nonempty("user", params["user"])),
        env=scalars.mapping("env", params["env"]),
        limits=_limits(params),
        runtime=params["runtime"] or None,
        volumes=(WORKSPACE_VOLUME, *(VolumeSpec(path, "writable") for path in read_writable(params["writable"]))),
    )
    labels = scalars.mapping("labels", params["labels"])
    for key in filter(keys.is_reserved, labels):
        raise BadInput(f"labels cannot contain {quoted(key)}: labels under {keys.prefix} are reserved.")
    return SandboxSpec(parse_name(name), ttl, params["pull"], params["network"] == "bridge", labels, (main,))


def read_writable(given: list[str] | None) -> list[str]:
    if len(given or []) > MOST_WRITABLE:
        raise BadInput(f"writable has more than {MOST_WRITABLE} entries.")
    return sorted({parse_writable(require_nonempty("A path in writable", each)) or "" for each in given or []} - {""})


def _image(given: object) -> str:
    image = require_nonempty("image", given)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]{0,511}", image) or "/." in image:
        raise BadInput(f"image must look like debian:12 or registry.example/team/builder:3, not {quoted(image)}.")
    return image


def _limits(params: Params) -> Limits:
    cpus = params["cpus"]
    if cpus is not None and not 0.01 <= cpus <= 4096:
        raise BadInput(f"cpus must be between 0.01 and 4096, not {cpus}.")
    return Limits(
        memory=parse_size("memory", params["memory"], least=6 * MIB),
        cpus=cpus and round(cpus, 2),
        pids=parse_count("pids", params["pids"], least=8, most=4_194_304),
    )
