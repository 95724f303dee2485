# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The text of an image's /etc/passwd and /etc/group."""

from __future__ import annotations

from .workspace import HOME

PASSWD, GROUP = "/etc/passwd", "/etc/group"
_NAME = "sandbox"


def find_entry(text: str, wanted: str) -> list[str] | None:
    """The fields of the entry with that name or number."""
    for fields in (line.strip().split(":") for line in text.splitlines()):
        if len(fields) >= 4 and fields[2].isdecimal() and fields[2 if wanted.isdecimal() else 0] == wanted:
            return fields
    return None


def with_user(passwd: str, uid: int, gid: int) -> str:
    return _with_entry(passwd, uid, f"{gid}::{HOME}:/bin/sh")


def with_group(group: str, gid: int) -> str:
    return _with_entry(group, gid, "")


def _with_entry(text: str, number: int, rest: str) -> str:
    if find_entry(text, str(number)):
        return text
    name = _NAME if number else "root"
    name = f"{name}{number}" if find_entry(text, name) else name
    return "".join(f"{line}\n" for line in [*text.splitlines(), f"{name}:x:{number}:{rest}"])
