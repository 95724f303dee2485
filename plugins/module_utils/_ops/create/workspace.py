# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Chooses which of a sandbox's volumes a new main container gets as its workspace."""

from __future__ import annotations

from ..._model.disk import require_same_quota
from ..._model.errors import PreconditionFailed
from ..._model.message import describe_all
from ..._model.resources import VOLUME
from ..._model.sandbox import Sandbox, SandboxContainers
from ..._model.spec import SandboxSpec, workspace_name
from ..._model.workspace import WORKSPACE


def workspace_to_reuse(spec: SandboxSpec, sandbox: Sandbox, old: SandboxContainers | None) -> str | None:
    """The name of the volume that a new container is to get, if the sandbox has one already."""
    name = _existing_workspace(spec.name, sandbox, old)
    for volume in sandbox.of_kind(VOLUME):
        if volume.name == name:
            require_same_quota(spec, sandbox.keys, volume.labels)
    return name


def _existing_workspace(name: str, sandbox: Sandbox, old: SandboxContainers | None) -> str | None:
    volumes = [volume for volume in sandbox.of_kind(VOLUME) if not sandbox.keys.is_helper(volume.labels)]
    names = [volume.name for volume in volumes]
    if old:
        for mount in old.main.mounts:
            if mount.path == WORKSPACE and mount.name in names:
                return mount.name
        raise PreconditionFailed(
            f"Sandbox {name} has no labelled volume on {WORKSPACE} to keep. To start afresh, destroy it first."
        )
    if (usual := workspace_name(sandbox.keys, name)) in names:
        return usual
    if len(names) > 1:
        raise PreconditionFailed(f"It is not clear which of these is the workspace of {name}: {describe_all(volumes)}.")
    return names[0] if names else None
