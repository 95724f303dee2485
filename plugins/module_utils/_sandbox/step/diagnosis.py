# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Explains a command's failure: a limit, a signal, a stop or the engine. It never turns a success into a failure."""

from __future__ import annotations

import posixpath
import re
import signal
from collections.abc import Collection, Iterable
from contextlib import suppress

from ..._base.errors import SandboxError
from ..._base.text.display import one_line
from ..._base.units import format_rounded_size, format_size
from ..._base.workspace import WORKSPACE
from ..._core.engine.engine import Engine
from ..._core.resources.labels import LabelKeys
from ..._core.resources.listing import inspect_unless_gone
from ..._core.resources.objects import KILLED, Container
from ..._core.resources.sandboxes import SandboxContainers
from ..container import lease
from ..container.accounts import read_text
from ..container.container_spec import DOCKER, SCRATCH, is_root
from ..container.meter import free_space, out_of_memory
from ..disk.space import is_quota
from ..network.basics import PROXY
from .command import SIGNALLED, signal_of

_TIME_TO_ASK = 2.0
_NOT_EXECUTABLE = 126
_SHARED_MEMORY = "/dev/shm"
_NO_ENGINE = re.compile("connect to the docker (daemon|API) at unix:", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"(not|n't|to) resolve (host|')|failure (in name resolution|resolving)|name or service not known"
    r"|bad address '|EAI_AGAIN|ENOTFOUND|UnknownHostException|unknown host|dial (tcp|udp).{0,9}lookup"
    r"|network is unreachable|unable to locate package|temporary error \(try again",
    re.IGNORECASE,
)
_STRAY_RETURN = re.compile(r"(\\r'|\^M:|\r'?:) ?:? ?(bad interpreter|command not found|not found|No such file)")
_NOT_FOUND = re.compile(
    r"(?<![^\s\"])(\.{0,2}[\w-]{0,99}/[^\s:\"]{1,200}): (?:not found|cannot execute: required file|no such file)",
    re.IGNORECASE,
)
_REFUSED_ULIMIT = re.compile(r"(error setting|cannot modify) limit\W+Operation not permitted")
_REFUSED_WRITE = re.compile(
    r"read-only file ?system|permission denied(?! \(publickey)|operation not permitted|write permission|EROFS|EACCES"
    r"|are you root|superuser priv|(must|need to|has to) be (run (as|with) )?root",
    re.IGNORECASE,
)


def why_it_exited(
    engine: Engine, keys: LabelKeys, container: Container, code: int, began: float, limits: list[str]
) -> str:
    """Return the message for an exit code. `limits` has a sentence for each limit that is known to have been hit."""
    meaning = f"That stands for {number.name} ({signal.strsignal(number)})." if (number := signal_of(code)) else ""
    causes = limits or [_why_killed(engine.next_phase(_TIME_TO_ASK), keys, container, began) if code == KILLED else ""]
    return " ".join(filter(None, [f"The command exited with code {code}.", meaning, *causes]))


def full_file_systems(engine: Engine, container: Container, quota: int | None) -> list[str]:
    mounts = {each.path: each.type for each in container.mounts if each.path in SCRATCH or each.type == "volume"}
    spaces = free_space(engine, container, [*mounts, _SHARED_MEMORY])
    found = {}
    for path, space in spaces.items():
        if space.is_full and mounts.get(path, "tmpfs") == "tmpfs":
            found[path] = (
                f"{path} is full ({format_size(space.size)}). Raise memory: {path} can hold half of that limit."
            )
        elif quota and space.is_full and is_quota(space, quota):
            found[path] = f"{one_line(path)} has reached the disk limit ({format_size(quota)}). Raise disk."
        elif space.is_full:
            found["disk"] = (
                f"The engine's disk, which holds {WORKSPACE}, is full. `docker system df` shows what is on it."
            )
    return list(found.values())


def file_too_large(container: Container, code: int, stderr: str) -> list[str]:
    """Explain a hit of the file size limit. If a program ignores SIGXFSZ, only its stderr shows that."""
    limit = container.file_size_limit
    if not limit or not (code == SIGNALLED + signal.SIGXFSZ or re.search("File too large|File size limit", stderr)):
        return []
    return [
        f"No file in this sandbox may be larger than {format_rounded_size(limit)}, which is its disk limit, or else "
        "the room that the engine's disk had when it was made. Free up space, or raise disk."
    ]


def _why_killed(engine: Engine, keys: LabelKeys, container: Container, began: float) -> str:
    if lease.has_expired(keys.expiry(container.labels)):
        return "The sandbox's lease expired while the command was running."
    with suppress(SandboxError):
        # A container that the kernel has ended has no counters. Its OOM event can come a moment after the exit.
        if engine.traits.has_oom_events and engine.ran_out_of_memory(container.resource, began, 0.2):
            return out_of_memory(container)
        now = inspect_unless_gone(engine, container.resource)
        return "" if now and now.alive else "The sandbox was stopped while the command was running."
    return ""


def permission_hint(
    keys: LabelKeys, container: Container, user: str | None, code: int, ends: Iterable[str]
) -> list[str]:
    """Return what to do about a failure that the read-only system or the missing root may have caused."""
    owner, ends = container.labels.get(keys.user), list(ends)
    if any(map(_REFUSED_ULIMIT.search, ends)):
        return [
            "A command cannot raise a limit above the one that the engine gives it, which `ulimit -H -a` shows. "
            "For more open files, raise default-ulimits in Docker's daemon.json, or default_ulimits in containers.conf."
        ]
    if not (owner and container.read_only and code != _NOT_EXECUTABLE and mentions_a_refused_write(ends)):
        return []
    hint = (
        "The sandbox's system is read-only. To add packages or tools, install them in setup. "
        "To let the commands change the system, set read_only: false, and user: root if the image has a USER."
    )
    if keys.has_role(container.labels):
        hint = (
            "The step's system is read-only, and setup does not apply to it. "
            "Give the step read_only: false, and user: root if its image has a USER."
        )
    if is_root(user or "") and not is_root(owner):
        return [
            "In a sandbox root has no capabilities, so it cannot write to the workspace, which another user owns.",
            hint,
        ]
    return [hint]


def network_hint(sandbox: SandboxContainers, keys: LabelKeys, ends: Collection[str]) -> list[str]:
    if any(map(_NO_ENGINE.search, ends)) and not sandbox.with_roles(keys, [DOCKER]):
        return ["The sandbox has no engine. That takes docker: true, and in a pipeline also the service docker:dind."]
    is_cut_off = not (sandbox.main.networks or sandbox.with_roles(keys, [PROXY]))
    if is_cut_off and keys.stored_settings(sandbox.main.labels) and any(map(_NO_NETWORK.search, ends)):
        return ["The sandbox has no network. If the command needs one, name the hosts in allow."]
    return []


def line_end_hint(engine: Engine, container: Container, chdir: str | None, output: str) -> list[str]:
    """Explain a script that was saved on Windows, whose #! line then names a program that is not found."""
    has_crlf = bool(_STRAY_RETURN.search(output))
    for path in _NOT_FOUND.findall(output)[-1:] if not has_crlf else []:
        with suppress(SandboxError):
            text = read_text(
                engine.next_phase(_TIME_TO_ASK),
                container.resource,
                posixpath.join(container.workdir, chdir or "", path),
            )
            has_crlf = text.startswith("#!") and text.partition("\n")[0].endswith("\r")
    return ["A script has Windows line ends (CRLF). Convert it, or set eol=lf for it in .gitattributes."] * has_crlf


def mentions_a_refused_write(output: Iterable[str]) -> bool:
    """Return whether a program's output suggests that it met the read-only system, or lacked root."""
    return any(_REFUSED_WRITE.search(text) for text in output)
