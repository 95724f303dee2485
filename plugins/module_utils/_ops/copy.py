# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Streams a file or a tree from the host into a sandbox."""

from __future__ import annotations

import os
import posixpath

from .._files.pack import Exclude, Packer
from .._runner.engine import Engine
from .._values.errors import BadInput, Unfit, Untrue
from .._values.labels import Labels
from .._values.objects import Container, PathInfo
from .._values.report import Report
from .._values.text import quoted
from .._values.workspace import WORK, absolute, means_contents
from .inventory import the_container
from .paths import Place, locate
from .users import account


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
        if container and check_mode:
            _destination(engine, container, dest)
        elif container:
            copy_into(engine, labels, container, src, dest, exclude, report)
    if report.changed and report.failed and not check_mode:
        report.problems.append("The copy did not finish, but a part of it may have arrived.")
    return report


def copy_into(
    engine: Engine, labels: Labels, container: Container, src: str, dest: str, exclude: Exclude, report: Report
) -> None:
    place = _destination(engine, container, dest)
    into = place.is_dir or os.path.isdir(src) or means_contents(dest)
    if into and place.exists and not place.is_dir:
        raise Unfit(f"dest {quoted(absolute(dest))} is not a directory in the sandbox.")
    contents = os.path.isdir(src) and means_contents(src)
    parts = [*place.parts, os.path.basename(src)] if into and not contents else place.parts
    # The engine would make missing parents by itself, but they would be root's.
    new_directories = ["/".join(parts[:depth]) for depth in range(place.existing + 1, len(parts) + contents)]
    owner = account(engine, container.thing(), container.labels.get(labels.user) or container.user or "0:0")
    packer = Packer(owner.uid, owner.gid, exclude)
    report.changed = True
    engine.put_archive(
        container.thing(), place.mount.path, packer.chunks(src, "/".join(parts), new_directories, contents=contents)
    )
    _look_again(engine.next_phase(), container, place.mount.path, packer)
    report.values.update(files=packer.files, bytes=packer.bytes)
    report.verified = True
    if packer.left_out:
        report.warnings.append(
            f"{len(packer.left_out)} special file(s) were not copied, such as {quoted(packer.left_out[0])}."
        )


def _destination(engine: Engine, container: Container, dest: str) -> Place:
    place = locate(engine, container, dest)
    if not place.mount.writable:
        raise Unfit(f"{quoted(place.path)} is on a read-only file system of the sandbox. Use a path under {WORK}.")
    return place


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
        if info.size != sent.size or abs((info.mtime or 0) - sent.mtime) >= 1:
            raise Untrue(
                "put-archive",
                container.name,
                200,
                f"the engine said that {sent.name} was copied, but its size or time differs",
            )
