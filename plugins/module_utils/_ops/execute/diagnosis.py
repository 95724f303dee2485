# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Says why a command failed, where that is not the command's own doing. It never adds a failure."""

from __future__ import annotations

import re
from contextlib import suppress

from ..._engine.engine import Engine
from ..._model import lease
from ..._model.command import Command
from ..._model.errors import SandboxError
from ..._model.labels import LabelKeys
from ..._model.resources import KILLED, Container
from ..._model.units import format_size
from ..._text.display import one_line
from ..._text.masking import last_lines, masked
from ..common.inventory import inspect_unless_gone

_TIME = 2.0
# How runc, crun and gVisor word a command, a directory or a user that does not exist or cannot be used.
_WRONG_COMMAND = re.compile(r'exec: "|executable|chdir|working directory|unable to find (user|group)')


def is_wrong_command(engine_words: str) -> bool:
    """For a command that the engine did not launch. Any other cause, such as a full disk, is the engine's."""
    return bool(_WRONG_COMMAND.search(engine_words))


def why_it_exited(engine: Engine, keys: LabelKeys, container: Container, code: int, began: float) -> str:
    cause = _cause(engine.next_phase(_TIME), keys, container, code, began)
    return f"The command exited with code {code}. {cause}".strip()


def _cause(engine: Engine, keys: LabelKeys, container: Container, code: int, began: float) -> str:
    if code == KILLED and lease.has_expired(keys.expiry(container.labels)):
        return "The sandbox's lease expired and cut it short."
    with suppress(SandboxError):
        # The event can trail the exit by a moment.
        linger = 0.2 if code == KILLED else 0
        if engine.traits.has_oom_events and engine.ran_out_of_memory(container.resource, began, linger):
            limit = f" (the limit is {format_size(container.memory)})" if container.memory else ""
            return f"A process was killed because the sandbox ran out of memory{limit}."
        if code == KILLED:
            now = inspect_unless_gone(engine, container.resource)
            return "It was killed." if now and now.alive else "The sandbox was stopped under it."
    return ""


def failed_line(command: Command, number: int) -> list[str]:
    lines = command.script.lines if command.script else []
    if not 1 <= number <= len(lines):
        return []
    line = masked(command.masked.masked(lines[number - 1]), command.sensitive_values())
    return [f"It was at line {number} of the script: {one_line(line)}"]


def skipped_lines(command: Command, number: int) -> list[str]:
    """For a script that has succeeded."""
    count = len(command.script.lines) if command.script else 0
    return [f"The script ended at line {number} of {count}, so the rest did not run."] if 0 < number < count else []


def root_hint(user: str | None, owner: str | None, stderr: str) -> list[str]:
    def is_root(given: str | None) -> bool:
        return (given or "").partition(":")[0] in ("root", "0")

    if not (is_root(user) and owner and not is_root(owner) and "permission denied" in stderr.lower()):
        return []
    return ["In a sandbox root has no capabilities, so it cannot write to the workspace, which another user owns."]


def quote_output(stdout: str, stderr: str, count: int, secrets: list[str]) -> list[str]:
    """The end of each stream, as lines for a message."""
    streams = {"stdout": stdout, "stderr": stderr}
    return [f"  {name}| {line}" for name, text in streams.items() for line in last_lines(text, count, secrets)]
