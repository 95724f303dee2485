# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Says why a command failed, where that is not the command's own doing. It never adds a failure."""

from __future__ import annotations

from contextlib import suppress

from .._runner.engine import Engine
from .._values import lease
from .._values.errors import SandboxError
from .._values.labels import Labels
from .._values.objects import Container
from .._values.report import Report
from .._values.text import last_lines
from .._values.units import show_size
from .inventory import inspect_unless_gone

_KILLED = 137
_TIME = 2.0


def why_it_exited(engine: Engine, labels: Labels, container: Container, code: int, began: float) -> str:
    cause = _cause(engine.next_phase(_TIME), labels, container, code, began)
    return f"The command exited with code {code}. {cause}".strip()


def _cause(engine: Engine, labels: Labels, container: Container, code: int, began: float) -> str:
    if code == _KILLED and lease.is_over(labels.lease(container.labels)):
        return "The sandbox's lease expired and cut it short."
    with suppress(SandboxError):
        # The event can trail the exit by a moment. Podman has no such event.
        linger = 0.2 if code == _KILLED else 0
        if not engine.endpoint.podman and engine.ran_out_of_memory(container.thing(), began, linger):
            limit = f" (the limit is {show_size(container.memory)})" if container.memory else ""
            return f"A process was killed because the sandbox ran out of memory{limit}."
        if code == _KILLED:
            now = inspect_unless_gone(engine, container.thing())
            return "It was killed." if now and now.alive else "The sandbox was stopped or removed under it."
    return ""


def quote_output(report: Report, count: int, secrets: list[str]) -> list[str]:
    """The end of each stream, as lines for a message."""
    return [
        f"  {key}| {line}" for key in ("stdout", "stderr") for line in last_lines(report.values[key], count, secrets)
    ]
