# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Streams a file or a tree from the host into a sandbox."""

from __future__ import annotations

import os
import posixpath
from dataclasses import dataclass

from ..._engine.engine import Engine
from ..._files.pack import Exclude, Packer
from ..._model.errors import BadInput, PreconditionFailed, VerificationFailed
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import Container, PathInfo, Resource
from ..._model.workspace import WORKSPACE, absolute, means_contents
from ..._text.display import quoted
from ..common.inventory import noticing_removal, predict_use, require_containers
from ..common.users import account
from .paths import ResolvedPath, lstat, resolve
from .route import HelperRoute, Route


@dataclass
class CopyResult:
    files: int = 0
    bytes: int = 0


def check_source(src: str) -> None:
    try:
        os.stat(src)
    except OSError as error:
        raise BadInput(f"src {quoted(src)} cannot be read on the build host: {error.strerror}.") from error
    if not (os.path.isdir(src) or os.path.isfile(src)):
        raise BadInput(f"src {quoted(src)} is neither a file nor a directory.")


def worktree_warnings(src: str, exclude: Exclude) -> list[str]:
    """In a git worktree or submodule, .git is a file that names a directory elsewhere."""
    if not os.path.isfile(os.path.join(src, ".git")) or exclude.matches(".git", ".git", False):
        return []
    return [
        f"src {quoted(src)} is a git worktree or submodule: its .git is a file that points outside it, "
        "so git will not work in the sandbox. Copy a clone instead, or exclude .git."
    ]


def copy(
    engine: Engine, keys: LabelKeys, name: str, src: str, dest: str, exclude: Exclude, check_mode: bool
) -> Outcome[CopyResult]:
    outcome = Outcome(CopyResult())
    with outcome.catching(verified_by=PreconditionFailed):
        check_source(src)
        if check_mode:
            predicted = predict_use(engine, keys, name)
            outcome.include(predicted)
            if predicted.value:
                _destination(engine, predicted.value.main, dest)
            return outcome
        outcome = copy_into(HelperRoute(engine, keys, require_containers(engine, keys, name).main), src, dest, exclude)
        outcome.warnings += worktree_warnings(src, exclude)
        if outcome.changed and outcome.failed and not outcome.value.files and not outcome.sandbox_removed:
            outcome.problems.append("The copy did not finish, but a part of it may have arrived.")
    return outcome


def copy_into(route: Route, src: str, dest: str, exclude: Exclude) -> Outcome[CopyResult]:
    engine, container, outcome = route.engine, route.main, Outcome(CopyResult())
    with outcome.catching(verified_by=PreconditionFailed), noticing_removal(engine, container):
        target = _destination(engine, container, dest)
        into = target.is_dir or os.path.isdir(src) or means_contents(dest)
        if into and target.exists and not target.is_dir:
            raise PreconditionFailed(f"dest {quoted(absolute(dest))} is not a directory in the sandbox.")
        contents = os.path.isdir(src) and means_contents(src)
        parts = [*target.parts, os.path.basename(src)] if into and not contents else target.parts
        # The engine would make missing parents by itself, but they would be root's.
        new_directories = ["/".join(parts[:depth]) for depth in range(target.existing + 1, len(parts) + contents)]
        owner = account(engine, container.resource, container.labels.get(route.keys.user) or container.user or "0:0")
        packer = Packer(owner.uid, owner.gid, exclude)

        def send(through: Resource) -> None:
            outcome.changed = True
            chunks = packer.chunks(src, "/".join(parts), new_directories, contents=contents)
            engine.put_archive(through, target.mount.path, chunks)
            _verify_arrival(engine.next_phase(), container, target.mount.path, packer)
            outcome.value = CopyResult(packer.files, packer.bytes)

        outcome.include(route.run(target, send))
        if packer.left_out:
            outcome.warnings.append(
                f"{len(packer.left_out)} special file(s) were not copied, such as {quoted(packer.left_out[0])}."
            )
    return outcome


def _destination(engine: Engine, container: Container, dest: str) -> ResolvedPath:
    target = resolve(engine, container, dest)
    if not target.mount.writable:
        raise PreconditionFailed(
            f"{quoted(target.path)} is on a read-only file system of the sandbox. Use a path under {WORKSPACE}."
        )
    return target


def _verify_arrival(engine: Engine, container: Container, mount: str, packer: Packer) -> None:
    """The last entry shows that the stream arrived whole, and the newest file that it is this stream."""

    def contradiction(name: str, why: str) -> VerificationFailed:
        return VerificationFailed(
            "put-archive", container.name, 200, f"the engine said that {name} was copied, but {why}"
        )

    def arrived(name: str) -> PathInfo:
        info = lstat(engine, container.resource, posixpath.join(mount, name))
        if info is None:
            raise contradiction(name, "it is not there")
        return info

    if packer.last:
        arrived(packer.last)
    if sent := packer.newest:
        info = arrived(sent.name)
        if info.size != sent.size or abs((info.mtime or 0) - sent.mtime) >= 1:
            raise contradiction(sent.name, "its size or time differs")
