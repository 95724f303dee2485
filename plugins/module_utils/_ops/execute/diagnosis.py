# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Says why a command failed, where that is not the command's own doing. It never adds a failure."""

from __future__ import annotations

import re
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..._engine.engine import Engine
from ..._model import lease
from ..._model.command import Command
from ..._model.counters import Counters, increase
from ..._model.disk import is_quota
from ..._model.errors import SandboxError
from ..._model.labels import LabelKeys
from ..._model.resources import KILLED, Container
from ..._model.units import format_size
from ..._model.workspace import WORKSPACE
from ..._model.writable import SCRATCH
from ..._text.display import one_line
from ..._text.excerpt import last_lines
from ..._text.masking import mask_long_values
from ..._text.secrets import Secrets
from ..common.gone import inspect_unless_gone
from .meter import free_space

_TIME = 2.0
_LINES_SHOWN = 15
_SIGNALLED = 128
_SHARED_MEMORY = "/dev/shm"
# How runc, crun and gVisor word a command, a directory or a user that does not exist or cannot be used.
_WRONG_COMMAND = re.compile(r'exec: "|executable|chdir|working directory|unable to find (user|group)')


def is_wrong_command(engine_words: str) -> bool:
    """For a command that the engine did not launch. Any other cause, such as a full disk, is the engine's."""
    return bool(_WRONG_COMMAND.search(engine_words))


def why_it_exited(
    engine: Engine, keys: LabelKeys, container: Container, code: int, began: float, limits: list[str]
) -> str:
    """`limits` are those that the kernel has shown to be hit."""
    causes = limits or [_cause(engine.next_phase(_TIME), keys, container, code, began)]
    return " ".join(filter(None, [f"The command exited with code {code}.", _signal(code), *causes]))


def limits_hit(container: Container, before: Counters, after: Counters) -> list[str]:
    found = [_out_of_memory(container)] if increase(before.oom_kills, after.oom_kills) else []
    if increase(before.refused_forks, after.refused_forks):
        found.append(f"The sandbox reached its limit of {container.pids} processes and threads. Raise pids.")
    return found


def full_file_systems(engine: Engine, container: Container, quota: int | None) -> list[str]:
    mounts = {each.path: each.type for each in container.mounts if each.path in SCRATCH or each.type == "volume"}
    spaces = free_space(engine, container, [*mounts, _SHARED_MEMORY])
    found = {}
    for path, space in spaces.items():
        if space.is_full and mounts.get(path, "tmpfs") == "tmpfs":
            found[path] = (
                f"{path} is full ({format_size(space.size)}). Raise memory: {path} can hold half of that limit."
            )
        elif space.is_full and quota and is_quota(space, quota):
            found[path] = f"{one_line(path)} has reached the disk limit ({format_size(quota)}). Raise disk."
        elif space.is_full:
            found["disk"] = (
                f"The engine's disk, which holds {WORKSPACE}, is full. `docker system df` shows what is on it."
            )
    return list(found.values())


def _out_of_memory(container: Container) -> str:
    limit = f" (the limit is {format_size(container.memory)})" if container.memory else ""
    return f"A process was killed because the sandbox ran out of memory{limit}. Raise memory."


def _signal(code: int) -> str:
    """An engine, like a shell, does not tell death by a signal from an exit with that code."""
    with suppress(ValueError):
        number = signal.Signals(code - _SIGNALLED)
        return f"That stands for {number.name} ({signal.strsignal(number)})."
    return ""


def _cause(engine: Engine, keys: LabelKeys, container: Container, code: int, began: float) -> str:
    if code != KILLED:
        return ""
    if lease.has_expired(keys.expiry(container.labels)):
        return "The sandbox's lease expired while the command was running."
    with suppress(SandboxError):
        # The counters go with a container that the kernel has ended. The event can trail the exit by a moment.
        if engine.traits.has_oom_events and engine.ran_out_of_memory(container.resource, began, 0.2):
            return _out_of_memory(container)
        now = inspect_unless_gone(engine, container.resource)
        return "" if now and now.alive else "The sandbox was stopped while the command was running."
    return ""


def failed_line(command: Command, number: int) -> list[str]:
    lines = command.script.lines if command.script else []
    if not 1 <= number <= len(lines):
        return []
    line = mask_long_values(command.known_secrets.mask(lines[number - 1]), command.sensitive_values())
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


def quote_output(ends: Mapping[str, str], sensitive: Sequence[str], secrets: Secrets) -> list[str]:
    """The end of each stream, as lines for a message."""
    return [
        f"  {name}| {line}" for name, end in ends.items() for line in last_lines(end, _LINES_SHOWN, sensitive, secrets)
    ]
