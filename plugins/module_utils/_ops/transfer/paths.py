# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Resolves a path in a sandbox link by link, so that a transfer knows where it would really go."""

from __future__ import annotations

import posixpath
from typing import NamedTuple

from ..._engine.engine import Engine
from ..._model.errors import PreconditionFailed
from ..._model.resources import Container, Mount
from ..._model.workspace import WORKSPACE, absolute, is_under, parts_below, reachable_mount
from ..._text.display import quoted

_MOST_LINKS = 16


class ResolvedPath(NamedTuple):
    """A path with no link in it."""

    mount: Mount
    parts: list[str]  # Below the mount.
    existing: int  # How many of the parts are there.
    is_dir: bool

    @property
    def path(self) -> str:
        return posixpath.join(self.mount.path, *self.parts)

    @property
    def exists(self) -> bool:
        return self.existing == len(self.parts)


def resolve(engine: Engine, container: Container, path: str, links: int = 0) -> ResolvedPath:
    """A link in the workspace is the workload's doing, so it is not followed out of the workspace."""
    path = absolute(path)
    mount = reachable_mount(container, path)
    parts = parts_below(path, mount.path)
    is_dir = True
    for depth in range(len(parts)):
        here = posixpath.join(mount.path, *parts[: depth + 1])
        if not is_dir:
            raise PreconditionFailed(f"{quoted(posixpath.dirname(here))} is not a directory in the sandbox.")
        info = engine.stat(container.resource, here)
        if info is None:
            return ResolvedPath(mount, parts, depth, False)
        if (target := info.link_target) is not None:
            if is_under(here, WORKSPACE) and not is_under(absolute(target), WORKSPACE):
                raise PreconditionFailed(
                    f"{quoted(here)} is a link to {quoted(target)}, outside the workspace, and is not followed."
                )
            if links == _MOST_LINKS:
                raise PreconditionFailed(f"{quoted(here)} leads through too many links.")
            return resolve(engine, container, posixpath.join(target, *parts[depth + 1 :]), links + 1)
        is_dir = info.is_dir
    return ResolvedPath(mount, parts, len(parts), is_dir)
