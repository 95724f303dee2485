# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Streams a file or a tree into a sandbox."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from functools import partial

from ..._engine.engine import Engine
from ..._files.pack import Packed
from ..._files.source import Placement, Source, SourceInfo
from ..._model.errors import PreconditionFailed, VerificationFailed
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import Container, PathInfo, Resource
from ..._model.workspace import WORKSPACE, absolute, means_contents
from ..._text.display import quoted
from ..common.gone import noticing_removal
from ..common.inventory import predict_use, require_containers
from ..common.users import account
from .paths import ResolvedPath, lstat, resolve
from .route import HelperRoute, Route


@dataclass
class CopyResult:
    files: int = 0
    bytes: int = 0


def copy(engine: Engine, keys: LabelKeys, name: str, src: Source, dest: str, check_mode: bool) -> Outcome[CopyResult]:
    outcome = Outcome(CopyResult())
    with outcome.catching(verified_by=PreconditionFailed):
        info = describe(engine, src)
        if check_mode:
            predicted = predict_use(engine, keys, name)
            outcome.include(predicted)
            if predicted.value:
                _destination(engine, predicted.value.main, dest)
            return outcome
        outcome = copy_into(HelperRoute(engine, keys, require_containers(engine, keys, name).main), src, info, dest)
        outcome.warnings += info.warnings
        if outcome.changed and outcome.failed and not outcome.value.files and not outcome.sandbox_removed:
            outcome.problems.append("The copy did not finish, but a part of it may have arrived.")
    return outcome


def describe(engine: Engine, src: Source) -> SourceInfo:
    """It raises if there is nothing to send."""
    return src.describe(partial(engine.check, "put-archive", ""))


def copy_into(route: Route, src: Source, info: SourceInfo, dest: str) -> Outcome[CopyResult]:
    engine, container, outcome = route.engine, route.main, Outcome(CopyResult())
    with outcome.catching(verified_by=PreconditionFailed), noticing_removal(engine, container):
        target = _destination(engine, container, dest)
        into = target.is_dir or info.is_dir or means_contents(dest)
        if into and target.exists and not target.is_dir:
            raise PreconditionFailed(f"dest {quoted(absolute(dest))} is not a directory in the sandbox.")
        parts = [*target.parts, info.name] if into and not info.contents else target.parts
        # The engine would make missing parents by itself, but they would be root's.
        new_directories = ["/".join(parts[:depth]) for depth in range(target.existing + 1, len(parts) + info.contents)]
        owner = account(engine, container.resource, container.labels.get(route.keys.user) or container.user or "0:0")
        placement = Placement("/".join(parts), new_directories, owner.uid, owner.gid)

        def send(through: Resource) -> None:
            outcome.changed = True
            chunks = src.chunks(placement, partial(engine.check, "put-archive", container.name))
            engine.put_archive(through, target.mount.path, chunks)
            _verify_arrival(engine.next_phase(), container, target.mount.path, src.packed)
            outcome.value = CopyResult(src.packed.files, src.packed.bytes)

        outcome.include(route.run(target, send))
        if src.packed.left_out:
            outcome.warnings.append(
                f"{src.packed.left_out} special file(s) were not copied, such as {quoted(src.packed.first_left_out)}."
            )
    return outcome


def _destination(engine: Engine, container: Container, dest: str) -> ResolvedPath:
    target = resolve(engine, container, dest)
    if not target.mount.writable:
        raise PreconditionFailed(
            f"{quoted(target.path)} is on a read-only file system of the sandbox. Use a path under {WORKSPACE}."
        )
    return target


def _verify_arrival(engine: Engine, container: Container, mount: str, packed: Packed) -> None:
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

    if packed.last and packed.last != packed.newest:
        arrived(packed.last)
    if packed.newest:
        info = arrived(packed.newest)
        if info.size != packed.newest_size or abs((info.mtime or 0) - packed.newest_mtime) >= 1:
            raise contradiction(packed.newest, "its size or time differs")
