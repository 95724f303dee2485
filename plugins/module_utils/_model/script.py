# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Turns the option `script` into a command that ends at the first failure, and tells which line that was."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence

MOST_LINES = 1000
_LAUNCHER = 'command -v bash >/dev/null && exec bash -c "$1"; exec /bin/sh -c "$1"'
_NO_PIPEFAIL = 'echo "The script has a pipe, which needs bash or an sh with pipefail to detect failures." >&2; exit 2'
_CONDITION = re.compile(r"^\s*(?:(?:do|then|else)\s+)?(?:(?:if|elif|while|until|test|!|\[\[?)\s|\(\()|\|\|")
_NEGATION = re.compile(r"^\s*(?:(?:do|then|else)\s+)?!\s(?!.*(?:&&|\|\|))")
_PIPE = r"(?<!\|)\|(?!\|)"
_QUOTED = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
_COMMENT = r"(?<![^\s;])#[^\n]*"
_HERE_DOCUMENT = r"""<<-? *['"]?(?P<end>\w+)\b['"]?(?P<rest>[^\n]*)\n.*?(?<=\n)\t*(?P=end)(?![^\n])"""
_SEPARATOR = b"\x1e"


class Script:
    """A text, or a list of lines. Before each line of a list, the shell writes a marker to its stderr."""

    def __init__(self, source: str | Sequence[str]) -> None:
        self.lines = [] if isinstance(source, str) else [line.replace("\r\n", "\n") for line in source]
        self.nonce = os.urandom(4).hex()
        self._text = source.replace("\r\n", "\n") if isinstance(source, str) else "\n".join(self.lines)

    def argv(self) -> list[str]:
        has_pipe = re.search(_PIPE, _syntax(self._text))
        prelude = (
            f"if (set -o pipefail) 2>/dev/null; then set -o pipefail; else {_NO_PIPEFAIL if has_pipe else ':'}; fi; "
            '[ -z "$BASH_VERSION" ] || shopt -s inherit_errexit 2>/dev/null; '
            "set -e; trap 'exit 143' TERM; "  # With a trap, the shell outlives the command that is ending in its grace.
        )
        return ["/bin/sh", "-c", _LAUNCHER, "sh", prelude + (self._marked_lines() if self.lines else self._text)]

    def has_foreign_shebang(self) -> bool:
        return bool(re.match(r"#!(?!.*\b(ba|da|a)?sh\b)", self._text))

    def overlooks_a_failure(self) -> bool:
        """Whether more follows `a && b` or `! a` in a text or an entry, and that is no condition."""
        for text in self.lines or [self._text]:
            bare = _syntax(text)
            commands = [each for each in re.split(r"[;\n]", re.sub(r"(&&|\|)\s*\n", r"\1 ", bare)) if each.strip()]
            while commands and commands[-1].strip() in ("fi", "esac", "}", ")"):  # These pass the failure on.
                commands.pop()
            if any(_NEGATION.search(each) or ("&&" in each and not _CONDITION.search(each)) for each in commands[:-1]):
                return True
        return False

    def _marked_lines(self) -> str:
        """`set -e` overlooks the failure of `a && b`, but not that of an eval. The script may redirect stderr."""
        marked = (
            f"{{ printf '\\036{self.nonce}{number:04}' >&7; }} 2>/dev/null; eval {shlex.quote(line)} 7>&-"
            for number, line in enumerate(self.lines, 1)
        )
        return "exec 7>&2; " + "\n".join(marked)


def unquoted(text: str) -> str:
    """With an x for whatever a shell would take as quoted."""
    return re.sub(_QUOTED, "x", text, flags=re.DOTALL)


def _syntax(text: str) -> str:
    """Without quoted text, comments and here-documents. One pass, as each can hold what would begin another."""

    def stand_in(found: re.Match[str]) -> str:
        if found["end"]:
            return unquoted(found["rest"])
        if found[0].startswith('"') and re.search(rf"\$\([^()]*{_PIPE}", unquoted(found[0][1:-1])):
            return "x|x"
        return "" if found[0].startswith("#") else "x"

    return re.sub(f"{_QUOTED}|{_COMMENT}|{_HERE_DOCUMENT}", stand_in, text, flags=re.DOTALL)


class LineTracker:
    """Takes a script's markers out of its stderr, however that is chunked."""

    def __init__(self, script: Script) -> None:
        self.number = 0  # Of the line that was begun last.
        self._start = _SEPARATOR + script.nonce.encode()
        self._marker = re.compile(self._start + rb"([0-9]{4})")
        self._held = b""

    def feed(self, chunk: bytes | memoryview) -> bytes:
        parts = self._marker.split(self._held + chunk)
        if len(parts) > 1:
            self.number = int(parts[-2])
        data = b"".join(parts[::2])
        start = data.rfind(_SEPARATOR, -len(self._start) - 3)
        may_be_marker = start >= 0 and self._start.startswith(data[start:][: len(self._start)])
        data, self._held = (data[:start], data[start:]) if may_be_marker else (data, b"")
        return data

    def flush(self) -> bytes:
        return self._held
