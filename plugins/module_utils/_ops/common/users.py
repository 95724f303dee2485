# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Finds the uid and gid behind a `user`, from the container's own account files."""

from __future__ import annotations

import io
import tarfile
from typing import NamedTuple

from ..._engine.engine import Engine
from ..._model.accounts import GROUP, PASSWD, find_entry
from ..._model.errors import PreconditionFailed
from ..._model.lease import refuse_keeper
from ..._model.proxy import refuse_proxy_user
from ..._model.resources import Resource
from ..._model.units import MIB
from ..._text.display import quoted


class Account(NamedTuple):
    uid: int
    gid: int
    for_exec: str  # A name is passed on as it is, so that it keeps its further groups.


def account(engine: Engine, container: Resource, user: str, *, has_proxy: bool = False) -> Account:
    """A bare uid with no account gets a gid of the same number, where the engine would give it root's group."""
    name, _, group = user.partition(":")
    numeric = name.isdecimal()
    entry = None
    if not (numeric and group):
        entry = find_entry(read_text(engine, container, PASSWD), name)
        if not entry and not numeric and name != "root":
            raise PreconditionFailed(f"Unknown user {quoted(name)}: the sandbox's /etc/passwd has no such account.")
    uid = int(entry[2]) if entry else int(name) if numeric else 0
    refuse_keeper(user, uid)
    if has_proxy:
        refuse_proxy_user(user, uid)
    gid = int(entry[3]) if entry and entry[3].isdecimal() else uid
    if group.isdecimal():
        gid = int(group)
    elif group:
        found = find_entry(read_text(engine, container, GROUP), group)
        if not found and group != "root":
            raise PreconditionFailed(f"Unknown group {quoted(group)}: the sandbox's /etc/group has no such group.")
        gid = int(found[2]) if found else 0
    return Account(uid, gid, user if entry and not group else f"{uid}:{gid}")


def user_name(engine: Engine, container: Resource, user: str) -> str:
    """A uid stands for itself if it has no name."""
    name = user.partition(":")[0]
    return (find_entry(read_text(engine, container, PASSWD), name) or [name])[0] if name.isdecimal() else name


def read_text(engine: Engine, container: Resource, path: str) -> str:
    """Empty if there is no such file."""
    info = engine.stat(container, path)
    return engine.get_archive(container, info.link_target or path, _only_file) if info else ""


def _only_file(archive: io.BufferedReader) -> str:
    with tarfile.open(fileobj=archive, mode="r|") as tar:
        member = tar.next()
        content = tar.extractfile(member) if member and member.isfile() else None
        return content.read(4 * MIB).decode(errors="surrogateescape") if content else ""
