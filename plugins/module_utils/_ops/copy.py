# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Streams a file or a tree from the host into a sandbox."""

from __future__ import annotations

import os
import posixpath
from typing import NamedTuple

from .._files.pack import Exclude, Packer
from .._runner.engine import Engine
from .._values.errors import BadInput, Unfit, Untrue
from .._values.labels import Labels
from .._values.objects import Container, PathInfo
from .._values.report import Report
from .._values.text import quoted
from .._values.workspace import WORK, absolute, means_contents, parts_below, reachable_mount
from .inventory import the_container
from .users import account

_MOST_LINKS = 16


class _Place(NamedTuple):
    """A path in the sandbox with no link in it."""

    mount: str
    parts: list[str]  # Below the mount.
    existing: int  # How many of the parts are there.
    is_dir: bool


def blank() -> Report:
    return Report(files=0, bytes=0)


def check_source(src: str) -> None:
    try:
        os.stat(src)
    except OSError as error:
        raise BadInput(f"src {quoted(src)} cannot be read on the build host: {error.strerror}.") from error
    if not (os.path.isdir(src) or os.path.isfile(src)):
        raise BadInput(f"src {quoted(src)} is neither a file nor a directory.")


def copy(engine: Engine, labels: Labels, name: str, src: str, dest: str, exclude: Exclude, check_mode: bool) -> Report:
    report = blank()
    with report.catching():
        check_source(src)
        container = the_container(engine, labels, name, report, check_mode)
        if container:
            copy_into(engine, labels, container, src, dest, exclude, report)
    return report


def copy_into(
    engine: Engine, labels: Labels, container: Container, src: str, dest: str, exclude: Exclude, report: Report
) -> None:
    place = _locate(engine, container, absolute(dest))
    into = place.is_dir or os.path.isdir(src) or means_contents(dest)
    if into and place.existing == len(place.parts) and not place.is_dir:
        raise Unfit(f"dest {quoted(absolute(dest))} is not a directory in the sandbox.")
    contents = os.path.isdir(src) and means_contents(src)
    parts = [*place.parts, os.path.basename(src)] if into and not contents else place.parts
    # The engine would make missing parents by itself, but they would be root's.
    new_directories = ["/".join(parts[:depth]) for depth in range(place.existing + 1, len(parts) + contents)]
    owner = account(engine, container.thing(), container.labels.get(labels.user) or container.user or "0:0")
    packer = Packer(owner.uid, owner.gid, exclude)
    report.changed = True
    engine.put_archive(
        container.thing(), place.mount, packer.chunks(src, "/".join(parts), new_directories, contents=contents)
    )
    _look_again(engine.next_phase(), container, place.mount, packer)
    report.values.update(files=packer.files, bytes=packer.bytes)
    report.verified = True
    if packer.left_out:
        report.warnings.append(
            f"{len(packer.left_out)} special file(s) were not copied, such as {quoted(packer.left_out[0])}."
        )


def _locate(engine: Engine, container: Container, path: str, links: int = 0) -> _Place:
    mount = reachable_mount(container, path)
    if not mount.writable:
        raise Unfit(f"{quoted(path)} is on a read-only file system of the sandbox. Use a path under {WORK}.")
    parts = parts_below(path, mount.path)
    is_dir = True
    for depth in range(len(parts)):
        here = posixpath.join(mount.path, *parts[: depth + 1])
        if not is_dir:
            raise Unfit(f"{quoted(posixpath.dirname(here))} is not a directory in the sandbox.")
        info = engine.stat(container.thing(), here)
        if info is None:
            return _Place(mount.path, parts, depth, False)
        if info.link_target is not None:
            if links == _MOST_LINKS:
                raise Unfit(f"{quoted(here)} leads through too many links.")
            return _locate(
                engine, container, absolute(posixpath.join(info.link_target, *parts[depth + 1 :])), links + 1
            )
        is_dir = info.is_dir
    return _Place(mount.path, parts, len(parts), is_dir)


def _look_again(engine: Engine, container: Container, mount: str, packer: Packer) -> None:
    """Two witnesses: the last entry shows that the stream arrived whole, the newest file that it is this stream."""

    def arrived(name: str) -> PathInfo:
        info = engine.stat(container.thing(), posixpath.join(mount, name))
        if info is None:
            raise Untrue(
                "put-archive", container.name, 200, f"the engine said that {name} was copied, but it is not there"
            )
        return info

    if packer.last:
        arrived(packer.last)
    if sent := packer.newest:
        info = arrived(sent.name)
        if info.size != sent.size or abs((info.mtime or 0) - max(sent.mtime, 0)) >= 1:
            raise Untrue(
                "put-archive", container.name, 200, f"the engine said that {sent.name} was copied, but it differs"
            )
