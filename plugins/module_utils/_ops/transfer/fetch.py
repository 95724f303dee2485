# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Streams a file or a tree out of a sandbox, trusting none of it."""

from __future__ import annotations

import io
import os
import posixpath
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from ..._engine.engine import Engine
from ..._files.archive import Archive, TruncatedArchive
from ..._files.links import drop_escaping_links
from ..._files.selection import Selection
from ..._files.staging import Staging, missing_directories
from ..._files.unpack import FetchLimits, FetchResult, Unpacker
from ..._model.errors import BadInput, PreconditionFailed, SandboxError, SandboxRemoved
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import Resource
from ..._model.workspace import absolute, means_contents
from ..._text.display import quoted
from ..common.inventory import is_removed, noticing_removal, predict_use, require_containers
from ..common.watchdog import watchdog
from .changes import changed_during_fetch, look_for_changes
from .paths import ResolvedPath, resolve
from .route import HelperRoute, Route


def fetch(
    engine: Engine, keys: LabelKeys, name: str, src: str, dest: str, limits: FetchLimits, check_mode: bool
) -> Outcome[FetchResult]:
    outcome = Outcome(FetchResult())
    with outcome.catching(verified_by=PreconditionFailed):
        if absolute(src) == "/":
            raise BadInput("src cannot be the sandbox's whole file system. Its working directory is '.'.")
        target = os.path.abspath(dest)
        missing_directories(target if means_contents(dest) or os.path.isdir(target) else os.path.dirname(target))
        if check_mode:
            outcome.include(predict_use(engine, keys, name))
            return outcome
        container = require_containers(engine, keys, name).main
        with noticing_removal(engine, container):
            source = resolve(engine, container, src)
        if not source.exists:
            if is_removed(engine, container):
                raise SandboxRemoved
            raise PreconditionFailed(f"src {quoted(absolute(src))} does not exist in sandbox {name}.")
        outcome = fetch_from(HelperRoute(engine, keys, container), source, *_destination(src, source, dest), limits)
        outcome.warnings += outcome.value.warnings()
    return outcome


def _destination(src: str, source: ResolvedPath, dest: str) -> tuple[str, list[str]]:
    """The directory on the host that is written to, and the path that `src` gets in it."""
    target = os.path.abspath(dest)
    if means_contents(src):
        if not source.is_dir:
            raise PreconditionFailed(f"src {quoted(src)} ends in a slash, but is not a directory.")
        return target, []
    if not (source.is_dir or means_contents(dest)):
        if not os.path.isdir(target):
            return os.path.dirname(target), [os.path.basename(target)]
        if os.path.islink(target):  # An earlier fetch may have put it there.
            raise PreconditionFailed(
                f"dest {quoted(dest)} is a link to a directory. To fetch into that, end dest with a slash."
            )
    return target, [posixpath.basename(absolute(src))]


def fetch_from(
    route: Route,
    source: ResolvedPath,
    dest: str,
    place: Sequence[str],
    limits: FetchLimits,
    selection: Selection | None = None,
) -> Outcome[FetchResult]:
    """Merges `source` into the directory `dest`, at the path `place`. Unless all of it arrives, none does."""
    engine, outcome, fetched = route.engine, Outcome(FetchResult()), FetchResult()
    check = partial(engine.check, "get-archive", source.path)
    staging = Staging(dest, check)
    unpacker = Unpacker(staging.tree, source.path, source.is_dir, place, limits, fetched, selection)

    def on_host(error: OSError) -> SandboxError:
        paths = [str(path) for path in (error.filename, error.filename2) if str(path).startswith(staging.dest)]
        culprit = next((path for path in paths if not staging.owns(path)), dest)
        return SandboxError(f"{quoted(culprit)} cannot be written: {error.strerror}.")

    def read(stream: io.BufferedReader) -> None:
        try:
            unpacker.unpack(Archive(stream), check)
        except OSError as error:
            raise on_host(error) from error
        except TruncatedArchive as error:
            if not (route.main.alive and unpacker.last):
                raise
            # An engine announces a file's size, and gives up when the file then proves shorter.
            culprit = posixpath.join(posixpath.dirname(source.path), unpacker.last)
            raise changed_during_fetch(culprit, "the engine's archive ends early, there") from error

    def download(through: Resource) -> None:
        engine.get_archive(through, source.path, read)
        outcome.warnings += look_for_changes(engine, route.main, source, unpacker.last)

    try:
        with closing(staging.lock), watchdog(engine, staging.close, staging.lock.descriptors):
            try:
                staging.open()
                outcome.include(route.run(source, download))
                if outcome.failed or (selection and not (selection.found or fetched.refused_count)):
                    return outcome
                staging.lock.acquire()
                drop_escaping_links(staging.tree, staging.dest, fetched, check)
                staging.merge(check)
            finally:
                staging.close()
    except OSError as error:
        raise on_host(error) from error
    unpacker.use_up_limits()
    outcome.value, outcome.changed = fetched, staging.changed
    outcome.warnings += [f"A directory has replaced {quoted(path)}." for path in staging.displaced[:25]]
    return outcome
