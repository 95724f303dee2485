# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Streams a file or a tree out of a sandbox, trusting none of it."""

from __future__ import annotations

import io
import os
import posixpath
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from .._files.archive import Archive
from .._files.links import drop_escaping_links
from .._files.staging import Staging, missing_directories
from .._files.unpack import Limits, Tally, Unpacker
from .._runner.engine import Engine
from .._values.errors import SandboxError, Unfit
from .._values.labels import Labels
from .._values.objects import Container
from .._values.report import Report
from .._values.text import quoted
from .._values.workspace import WORK, absolute, is_under, means_contents, reachable_mount
from .inventory import the_container
from .watchdog import watchdog


class Source(NamedTuple):
    path: str
    is_dir: bool


def blank() -> Report:
    return Report(files=0, bytes=0, refused=[], refused_count=0)


def fetch(engine: Engine, labels: Labels, name: str, src: str, dest: str, limits: Limits, check_mode: bool) -> Report:
    report = blank()
    with report.catching():
        target = os.path.abspath(dest)
        into = means_contents(dest) or os.path.isdir(target)
        missing_directories(target if into else os.path.dirname(target))
        container = the_container(engine, labels, name, report, check_mode)
        if container:
            source = find_source(engine, container, src)
            if source is None:
                raise Unfit(f"src {quoted(absolute(src))} does not exist in sandbox {name}.")
            if means_contents(src) and not source.is_dir:
                raise Unfit(f"src {quoted(src)} ends in a slash, but is not a directory.")
            place = [] if means_contents(src) else [posixpath.basename(src)]
            if not (into or source.is_dir):
                target, *place = os.path.split(target)
            tally = Tally()
            fetch_from(engine, container, source, target, place, limits, tally, report)
            note_tally(tally, report)
            report.verified = True
    return report


def find_source(engine: Engine, container: Container, src: str) -> Source | None:
    """A `src` that is a link is followed, as long as it stays in the workspace."""
    path = absolute(src)
    reachable_mount(container, path)
    info = engine.stat(container.thing(), path)
    if info and info.link_target and is_under(info.link_target, WORK):
        path = absolute(info.link_target)
        reachable_mount(container, path)
        info = engine.stat(container.thing(), path)
    if info and info.link_target:
        raise Unfit(f"{quoted(path)} is a link to {quoted(info.link_target)}, outside the workspace, and is refused.")
    return Source(path, info.is_dir) if info else None


def fetch_from(
    engine: Engine,
    container: Container,
    source: Source,
    dest: str,
    place: Sequence[str],
    limits: Limits,
    tally: Tally,
    report: Report,
) -> None:
    """Merges `source` into the directory `dest`, at the path `place`."""
    staging = Staging(dest)
    check = partial(engine.check, "get-archive", source.path)

    def on_host(error: OSError) -> SandboxError:
        return SandboxError(f"{quoted(dest)} cannot be written: {error.strerror}.")

    def read(stream: io.BufferedReader) -> None:
        unpacker = Unpacker(staging.tree, posixpath.basename(source.path), source.is_dir, place, limits, tally)
        try:
            unpacker.unpack(Archive(stream), check)
        except OSError as error:
            raise on_host(error) from error

    try:
        with watchdog(staging.close, engine.deadline.left() + 4 * engine.api_timeout):
            try:
                staging.open()
                engine.get_archive(container.thing(), source.path, read)
                drop_escaping_links(staging.tree, staging.dest, tally, check)
                staging.merge(check)
                report.changed |= staging.changed
            finally:
                staging.close()
    except OSError as error:
        raise on_host(error) from error


def note_tally(tally: Tally, report: Report) -> None:
    report.values.update(files=tally.files, bytes=tally.bytes, refused=tally.refused, refused_count=tally.refused_count)
    if tally.refused:
        first = tally.refused[0]
        report.warnings.append(
            f"The fetch left out {tally.refused_count} thing(s), such as '{first['path']}': {first['reason']}."
        )
