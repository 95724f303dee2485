# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Notices that a running sandbox changed its files while they were being fetched."""

from __future__ import annotations

import io
import os

from ..._engine.engine import Engine
from ..._files.archive import Archive
from ..._model.errors import SandboxError
from ..._model.resources import Container, Resource
from ..._text.display import quoted
from ..common.gone import is_removed
from .paths import ResolvedPath

_ADVICE = "Fetch when nothing writes there, or stop the sandbox first."


def changed_during_fetch(path: str, how: str) -> SandboxError:
    return SandboxError(f"{quoted(path)} changed while it was being fetched: {how}. {_ADVICE}")


def look_for_changes(engine: Engine, container: Container, source: ResolvedPath, last: str) -> list[str]:
    """After an archive that ended well, at the entry `last`. Returns warnings."""
    may_end_early = source.is_dir and not engine.traits.archive_skips_vanished_files
    # The inspect also fails if the whole sandbox was removed meanwhile.
    if may_end_early and (engine.inspect(container.resource).alive or container.alive):
        _require_whole_walk(engine, container.resource, source, last)
    if source.is_dir or not container.alive or (now := engine.stat(container.resource, source.path)) == source.info:
        return []
    if now is None and is_removed(engine, container):
        return [f"The sandbox was removed during the fetch, so {quoted(source.path)} was not checked for changes."]
    # That a file has grown need not be a fault, as with a log.
    return [f"{quoted(source.path)} changed while it was being fetched, so the copy may be only a part. {_ADVICE}"]


def _require_whole_walk(engine: Engine, container: Resource, source: ResolvedPath, last: str) -> None:
    """Podman ends an archive where a file has vanished. A second walk shows if anything comes after `last`."""

    def order(name: str) -> list[bytes]:
        return os.fsencode(name).split(b"/")

    def first_missed(stream: io.BufferedReader) -> str | None:
        return next((member.name for member in Archive(stream) if order(member.name) > order(last)), None)

    if missed := engine.get_archive(container, source.path, first_missed):
        raise changed_during_fetch(source.path, f"the engine's archive ended before {quoted(missed)}")
