# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Streams a file or a tree into a sandbox."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from functools import partial

from ..._base.errors import PreconditionFailed, SandboxRemoved, VerificationFailed
from ..._base.files.pack import Packed
from ..._base.files.source import Placement, Source, SourceInfo
from ..._base.text.display import quoted
from ..._base.workspace import WORKSPACE, absolute, means_contents
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.report.outcome import Outcome
from ..._core.resources import listing, objects
from ..._sandbox.container.accounts import file_owner
from ..transfer import ResolvedPath, Route, TemporaryRoute, lstat, resolve, with_home


@dataclass
class CopyResult:
    files: int = 0
    bytes: int = 0


def copy(engine: Engine, ledger: Ledger, name: str, src: Source, dest: str, check_mode: bool) -> Outcome[CopyResult]:
    keys, outcome = ledger.keys, Outcome(CopyResult())
    with outcome.catching():
        info = describe_source(engine, src)
        if check_mode:
            if containers := outcome.conclude(listing.predict_use(engine, keys, name)):
                _destination(engine, containers.main, with_home(engine, keys, containers.main, dest))
            return outcome
        main = listing.require_containers(engine, keys, name).main
        outcome = copy_into(TemporaryRoute(engine, ledger, main), src, info, with_home(engine, keys, main, dest))
        outcome.warnings += info.warnings
        if outcome.changed and outcome.failed and not outcome.value.files and not outcome.has_error(SandboxRemoved):
            outcome.problems.append("The copy did not finish, but a part of it may have arrived.")
    return outcome


def describe_source(engine: Engine, src: Source) -> SourceInfo:
    """Describe the source, or raise if it cannot be sent."""
    return src.describe(partial(engine.check, "put-archive", ""))


def copy_into(route: Route, src: Source, info: SourceInfo, dest: str, mtime: int | None = None) -> Outcome[CopyResult]:
    """Send the source to `dest`, and verify that it arrived. With `mtime`, every entry gets that time."""
    engine, container, outcome = route.engine, route.main, Outcome(CopyResult())
    with outcome.catching(), listing.noticing_removal(engine, container):
        target = _destination(engine, container, dest)
        into = target.is_dir or info.is_dir or means_contents(dest)
        if into and target.exists and not target.is_dir:
            raise PreconditionFailed(f"dest {quoted(absolute(dest))} is not a directory in the sandbox.")
        parts = [*target.parts, info.name] if into and not info.contents else target.parts
        # The engine would make missing parents by itself, but they would be root's.
        new_directories = ["/".join(parts[:depth]) for depth in range(target.existing + 1, len(parts) + info.contents)]
        user = container.labels.get(route.ledger.keys.user) or container.user or "0:0"
        owner = file_owner(engine, container.resource, user)
        placement = Placement("/".join(parts), new_directories, owner.uid, owner.gid, mtime)

        with route.container_for(target) as through:
            outcome.changed = True
            chunks = src.chunks(placement, partial(engine.check, "put-archive", container.name))
            engine.put_archive(through, target.mount.path, chunks)
            _verify_arrival(engine.next_phase(), container, target.mount.path, src.packed)
            outcome.value = CopyResult(src.packed.files, src.packed.bytes)
            outcome.confirm()
        if src.packed.left_out:
            outcome.warnings.append(
                f"{src.packed.left_out} special file(s) were not copied, such as {quoted(src.packed.first_left_out)}."
            )
    return outcome


def _destination(engine: Engine, container: objects.Container, dest: str) -> ResolvedPath:
    target = resolve(engine, container, dest)
    if not target.mount.writable:
        raise PreconditionFailed(
            f"{quoted(target.path)} is on a read-only file system of the sandbox. Use a path under {WORKSPACE}."
        )
    return target


def _verify_arrival(engine: Engine, container: objects.Container, mount: str, packed: Packed) -> None:
    """Check the last entry, to show that the stream was whole, and the newest file, to rule out an older copy."""

    def contradiction(name: str, why: str) -> VerificationFailed:
        words = f"the engine said that {name} was copied, but {why}"
        return VerificationFailed("put-archive", container.name, 200, words)

    def arrived(name: str) -> objects.PathInfo:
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
