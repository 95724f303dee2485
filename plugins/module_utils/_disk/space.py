# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads how much of the engine's file system is free. That is cheap, however many files there are."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import PurePosixPath

from .._container import lease, meter
from .._container.config import hardened_config
from .._container.container_spec import ContainerSpec, Limits
from .._container.meter import SPACE_SCRIPT, Space, read_space
from .._container.temporary import TemporaryContainer
from .._engine.engine import Engine
from .._errors import PreconditionFailed, SandboxError
from .._resources.labels import LabelKeys
from .._resources.objects import Container, Image, Resource
from .._resources.workspace import WORKSPACE
from .._teardown.ledger import Ledger
from .._text.display import one_line
from .._units import MIB
from .limits import MEASURED, QUOTA, is_quota


def engine_space(engine: Engine, main: Container, limit: int | None) -> Space | None:
    """Return the file system that holds the sandbox's volumes, or None if it cannot be read just now."""
    if space := space_on_host(main):
        return space
    spaces = meter.free_space(engine, main, [WORKSPACE, "/"])
    # A volume with a quota shows only that quota. The container's root then stands in for it.
    return next((each for each in spaces.values() if not is_quota(each, limit)), None)


def space_on_host(main: Container) -> Space | None:
    """Return that file system if this process can see it without a call to the engine."""
    directories = [each.directory for each in main.mounts if each.type == "volume"]
    return _space_around(directories[0]) if directories and meter.process_ids(main) else None


def space_for_new_sandbox(
    engine: Engine, ledger: Ledger, labels: dict[str, str], workspace: Resource, image: Image
) -> Space:
    """Return it before the sandbox has a container. A temporary one reads it if the engine is on another machine."""
    if engine.endpoint.host.startswith("unix:") and (space := _space_around(workspace.directory)):
        return space
    command, env = ("/bin/sh", "-c", SPACE_SCRIPT, "sh", "/"), lease.keeper_env({}, image.env)
    spec = ContainerSpec("disk", image.id, lease.KEEPER_USER, env, Limits(64 * MIB, 1, 64), command=command)
    with TemporaryContainer(engine, ledger, labels, "disk") as temporary:
        _, output = temporary.run_to_the_end(temporary.create(hardened_config(spec, temporary.labels, [], Init=True)))
    if not (space := read_space(output).get("/")):
        raise PreconditionFailed(f"The engine's disk cannot be watched, as the image's stat failed: {one_line(output)}")
    return space


def disk_enforcement(engine: Engine, keys: LabelKeys, main: Container) -> str:
    """Say whether the kernel shows a quota on the workspace. An engine may accept a quota and not enforce it."""
    if (limit := keys.disk_limit(main.labels)) is None:
        return MEASURED
    if not (space := meter.free_space(engine, main, [WORKSPACE]).get(WORKSPACE)):
        engine.raise_if_cancelled()
        raise SandboxError("disk cannot be enforced: stat, which the image needs, did not run in the sandbox.")
    return QUOTA if is_quota(space, limit) else MEASURED


def _space_around(volume_directory: str) -> Space | None:
    """An engine keeps a volume in DATA/volumes/NAME/_data. A user who is not root may look no further than DATA."""
    try:
        with suppress(PermissionError):
            os.stat(volume_directory)
    except OSError:
        return None
    for directory in list(PurePosixPath(volume_directory).parents)[1:3]:
        with suppress(OSError):
            return meter.space_at(str(directory))
    return None
