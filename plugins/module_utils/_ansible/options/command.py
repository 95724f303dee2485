# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options that describe one command, for sandbox_exec and for each step of sandbox_run."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable

from ansible.module_utils.common import warnings

from ..._files.log import LocalLog
from ..._model.command import Command
from ..._model.errors import BadInput
from ..._model.script import MOST_LINES, Script, unquoted
from ..._model.units import MIB, format_size, parse_duration, parse_size
from ..._text.display import quoted
from ..._text.secrets import Secrets
from . import scalars
from .common import Params, Spec
from .scalars import parse_user, require_nonempty

Warn = Callable[[str], None]

LARGEST_STDIN = 64 * MIB
LARGEST_OUTPUT = 64 * MIB
LONGEST_GRACE_MINUTES = 5
_OPERATORS = ("&&", "||", "|", ";", ">")

LIVE: Spec = {"live": {"type": "bool", "default": False}}
COMMAND: Spec = {
    "argv": {"type": "list", "elements": "raw"},
    "command": {"type": "raw"},
    "shell": {"type": "raw"},
    "script": {"type": "raw"},
    "secrets": {"type": "dict", "no_log": False},  # Ansible's own masking would spoil the result's other values.
    "stop_grace": {"type": "raw", "default": 0},
    "chdir": {"type": "str"},
    "env": {"type": "dict"},
    "user": {"type": "str"},
    "stdin": {"type": "raw"},
    "stdin_add_newline": {"type": "bool", "default": True},
    "strip_empty_ends": {"type": "bool", "default": True},
    "max_output": {"type": "raw", "default": "1MiB"},
    "log_path": {"type": "path"},
    "max_log": {"type": "raw", "default": "1GiB"},
}


def read_command(params: Params, timeout: float, warn: Warn = warnings.warn) -> Command:
    """`warn` takes a warning about an option that is usable, but may not be what was meant."""
    script = None if params["script"] is None else _script(params["script"])
    secrets = scalars.mapping("secrets", params["secrets"])
    return Command(
        argv=_argv(params, script, warn),
        script=script,
        secrets=secrets,
        known_secrets=Secrets(secrets.values()),
        stop_grace=_stop_grace(params["stop_grace"] or 0),
        chdir=_chdir(params["chdir"]) if params["chdir"] else None,
        env=scalars.mapping("env", params["env"]),
        user=None if params["user"] is None else parse_user(params["user"]),
        stdin=_stdin(params["stdin"], params["stdin_add_newline"]),
        strip_empty_ends=params["strip_empty_ends"],
        timeout=timeout,
        max_output=parse_size("max_output", params["max_output"], most=LARGEST_OUTPUT),
        log=read_log_path(params["log_path"]),
        max_log=parse_size("max_log", params["max_log"]),
    )


def _script(given: object) -> Script:
    if not isinstance(given, list):
        source: str | list[str] = scalars.string("script", given)
    else:
        source = [scalars.string(f"Line {n} of script", each) for n, each in enumerate(scalars.flattened(given), 1)]
        if len(source) > MOST_LINES:
            raise BadInput(f"script has more than {MOST_LINES} lines. Give it as one text.")
    if not "".join(source).strip():
        raise BadInput("script is empty.")
    scalars.check_total("script", ["".join(source)])
    return Script(source)


def _stop_grace(given: object) -> float:
    seconds = parse_duration("stop_grace", given, zero_ok=True)
    if seconds > LONGEST_GRACE_MINUTES * 60:
        raise BadInput(f"stop_grace must be at most {LONGEST_GRACE_MINUTES}m, not {quoted(given)}.")
    return seconds


def _argv(params: Params, script: Script | None, warn: Warn) -> list[str]:
    # Ansible's mutually_exclusive would also count an option that is null, as a template may leave it.
    given = [key for key in ("argv", "command", "shell", "script") if params[key] is not None]
    if len(given) != 1:
        raise BadInput(f"Give exactly one of argv, command, shell and script, not {' and '.join(given) or 'none'}.")
    (option,) = given
    if script:
        argv = script.argv()
        if script.has_foreign_shebang():
            warn("A script is run by a shell, whatever its #! line says. Use argv, with the text as stdin.")
        if script.overlooks_a_failure():
            warn(
                "The script continues if 'a' fails in 'a && b', or succeeds in '! a'. "
                "Add '|| exit 1' to that command, or make it an entry of a list."
            )
    elif option == "argv":
        argv = [_word(number, each, warn) for number, each in enumerate(params[option], 1)]
    elif isinstance(params[option], list):
        raise BadInput(f"{option} must be a string. For a list of words, use argv.")
    elif option == "shell":
        text = scalars.string(option, params[option])
        argv = ["/bin/sh", "-c", text] if text.strip() else []
    else:
        line = scalars.string(option, params[option])
        scalars.check_total(option, [line])  # Splitting a huge word takes quadratic time.
        try:
            argv = shlex.split(line)
        except ValueError as error:
            raise BadInput(f"command cannot be split into words: {error}.") from error
        _warn_of_shell_syntax(line, warn)
    if not argv or not argv[0]:
        raise BadInput(f"{option} is empty.")
    scalars.check_total(option, argv)
    return argv


def _warn_of_shell_syntax(line: str, warn: Warn) -> None:
    bare = unquoted(line).strip()
    found = [f"its '{word}' is passed on as a word" for word in _OPERATORS if word in bare.split()]
    found += ["its lines are joined into one command"] if "\n" in bare else []
    if found:
        warn(f"command runs without a shell, so {found[0]}. To run several commands, use script.")


def _word(number: int, given: object, warn: Warn) -> str:
    if isinstance(given, float):
        warn(f"Item {number} of argv was read as a number, and is passed as {given}. Quote it to keep its spelling.")
        return str(given)
    return scalars.string("An item of argv", given)


def _chdir(given: object) -> str:
    return scalars.utf8("chdir", scalars.string("chdir", given)).decode()


def _stdin(given: object, add_newline: bool) -> bytes | None:
    if given is None or given == "":
        return None
    try:
        data = (given if isinstance(given, str) else scalars.string("stdin", given)).encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise BadInput("stdin has half of a surrogate pair, which stands for no bytes.") from None
    if len(data) > LARGEST_STDIN:
        raise BadInput(f"stdin is larger than {format_size(LARGEST_STDIN)}. Use sandbox_copy for large input.")
    return data + b"\n" if add_newline else data


def read_log_path(given: str | None) -> LocalLog | None:
    if given is None:
        return None
    path = require_nonempty("log_path", given)
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise BadInput(f"log_path must name a file in a directory that exists, which {quoted(path)} does not.")
    return LocalLog(path)
