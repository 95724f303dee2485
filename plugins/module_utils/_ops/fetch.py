# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Streams a file or a tree out of a sandbox, trusting none of it."""

from __future__ import annotations

import io
import os
import posixpath
from collections.abc import Sequence
from functools import partial

from .._files.archive import Archive
from .._files.links import drop_escaping_links
from .._files.staging import Staging, missing_directories
from .._files.unpack import Limits, Tally, Unpacker
from .._runner.engine import Engine
from .._values.errors import BadInput, SandboxError, Unfit
from .._values.labels import Labels
from .._values.objects import Container
from .._values.report import Report
from .._values.text import quoted
from .._values.workspace import absolute, means_contents
from .inventory import the_container
from .paths import Place, locate
from .watchdog import watchdog


def blank() -> Report:
    return Report(files=0, bytes=0, refused=[], refused_count=0)


def fetch(engine: Engine, labels: Labels, name: str, src: str, dest: str, limits: Limits, check_mode: bool) -> Report:
    report = blank()
    with report.catching():
        if absolute(src) == "/":
            raise BadInput("src cannot be the sandbox's whole file system. Its working directory is '.'.")
        target = os.path.abspath(dest)
        missing_directories(target if means_contents(dest) or os.path.isdir(target) else os.path.dirname(target))
        container = the_container(engine, labels, name, report, check_mode)
        if container and not check_mode:
            source = locate(engine, container, src)
            if not source.exists:
                raise Unfit(f"src {quoted(absolute(src))} does not exist in sandbox {name}.")
            tally = Tally()
            fetch_from(engine, container, source, *_landing(src, source, dest), limits, tally, report)
            note_tally(tally, report)
            report.verified = True
    return report


def _landing(src: str, source: Place, dest: str) -> tuple[str, list[str]]:
    """The directory on the host that is written to, and the path that `src` gets in it."""
    target = os.path.abspath(dest)
    if means_contents(src):
        if not source.is_dir:
            raise Unfit(f"src {quoted(src)} ends in a slash, but is not a directory.")
        return target, []
    if not (source.is_dir or means_contents(dest)):
        if not os.path.isdir(target):
            return os.path.dirname(target), [os.path.basename(target)]
        if os.path.islink(target):  # An earlier fetch may have put it there.
            raise Unfit(f"dest {quoted(dest)} is a link to a directory. To fetch into that, end dest with a slash.")
    return target, [posixpath.basename(absolute(src))]


def fetch_from(
    engine: Engine,
    container: Container,
    source: Place,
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
        paths = [str(path) for path in (error.filename, error.filename2) if str(path).startswith(staging.dest)]
        culprit = next((path for path in paths if not staging.owns(path)), dest)
        return SandboxError(f"{quoted(culprit)} cannot be written: {error.strerror}.")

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
                report.warnings += [f"A directory has replaced {quoted(path)}." for path in staging.displaced[:25]]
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
