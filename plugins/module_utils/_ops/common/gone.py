# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Tells a container that another task has removed from a failure of the engine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..._engine.engine import Engine
from ..._model.errors import EngineError, Refused, SandboxRemoved, VerificationFailed, is_missing
from ..._model.resources import CONTAINER, Container, Resource

_TIME_TO_EXPLAIN = 2.0


def inspect_unless_gone(engine: Engine, container: Resource) -> Container | None:
    """A 404 can come from something in front of the engine, so a listing has to confirm it."""
    try:
        return engine.inspect(container)
    except Refused as error:
        if is_missing(error) and all(
            each.id != container.id for each in engine.listing(CONTAINER, {"id": [container.id]})
        ):
            return None
        raise


def is_removed(engine: Engine, main: Container) -> bool:
    """For explaining a failure, so it is false where the engine does not tell."""
    try:
        now = inspect_unless_gone(engine.cleanup_phase(min(engine.api_timeout, _TIME_TO_EXPLAIN)), main.resource)
    except EngineError:
        return False
    return now is None or now.state == "removing"


@contextmanager
def noticing_removal(engine: Engine, main: Container) -> Iterator[None]:
    """What is refused or missing because another task has removed the sandbox is no failure of the engine's."""
    try:
        yield
    except (Refused, VerificationFailed) as error:
        if is_removed(engine, main):
            raise SandboxRemoved from error
        raise
