# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Streams a file or a tree out of a sandbox, trusting none of it."""

from __future__ import annotations

import io
import posixpath
from functools import partial

from ..._engine.engine import Engine
from ..._files.archive import Archive, BrokenArchive, TruncatedArchive
from ..._files.destination import Destination, Incoming, Receiver
from ..._files.selection import Parts, Selection
from ..._files.unpack import FetchResult
from ..._model.errors import BadInput, PreconditionFailed, SandboxRemoved
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import Resource
from ..._model.workspace import absolute
from ..._text.display import quoted
from ..common.gone import is_removed, noticing_removal
from ..common.inventory import predict_use, require_containers
from ..common.watchdog import watchdog
from .changes import changed_during_fetch, look_for_changes
from .paths import ResolvedPath, resolve
from .route import HelperRoute, Route


def fetch(
    engine: Engine, keys: LabelKeys, name: str, src: str, dest: Destination, check_mode: bool
) -> Outcome[FetchResult]:
    outcome = Outcome(FetchResult())
    with outcome.catching(verified_by=PreconditionFailed):
        if absolute(src) == "/":
            raise BadInput("src cannot be the sandbox's whole file system. Its working directory is '.'.")
        dest.require_usable(partial(engine.check, "get-archive", src))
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
        outcome = fetch_from(HelperRoute(engine, keys, container), source, dest)
        outcome.warnings += outcome.value.warnings()
    return outcome


def fetch_from(
    route: Route, source: ResolvedPath, dest: Destination, place: Parts = (), selection: Selection | None = None
) -> Outcome[FetchResult]:
    """Merges `source` into `dest`, an artifact at the path `place`. Unless all of it arrives, none does."""
    engine, outcome = route.engine, Outcome(FetchResult())
    incoming = Incoming(source.path, source.is_dir, place, is_selection=selection is not None)

    def read(receiver: Receiver, stream: io.BufferedReader) -> str:
        archive = Archive(stream, selection)
        try:
            receiver.unpack(archive)
        except TruncatedArchive as error:
            if not (route.main.alive and archive.last):
                raise
            # An engine announces a file's size, and gives up when the file then proves shorter.
            culprit = posixpath.join(posixpath.dirname(source.path), archive.last)
            raise changed_during_fetch(culprit, "the engine's archive ends early, at this file") from error
        if not archive.last:
            raise BrokenArchive("it is empty")
        return archive.last

    def download(receiver: Receiver, through: Resource) -> None:
        last = engine.get_archive(through, source.path, partial(read, receiver))
        outcome.warnings += look_for_changes(engine, route.main, source, last)

    check = partial(engine.check, "get-archive", source.path)
    with dest.receiving(incoming, check, partial(watchdog, engine)) as receiver:
        outcome.include(route.run(source, partial(download, receiver)))
        if not outcome.failed:
            arrival = receiver.merge(has_matches=selection is None or bool(selection.found))
            outcome.value, outcome.changed = arrival.fetched, arrival.changed
            outcome.warnings += arrival.warnings
    return outcome
