# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes out the unpacked symbolic links that would lead outside dest, now or after a later fetch."""

from __future__ import annotations

import os
import stat
import tarfile
from collections.abc import Callable
from contextlib import suppress

from .unpack import FetchResult

_MOST_HOPS = 40


def drop_escaping_links(staged: str, dest: str, fetched: FetchResult, check: Callable[[], None]) -> None:
    def visit(parts: list[str]) -> None:
        directory = os.path.join(staged, *parts)
        before = os.stat(directory)
        with os.scandir(directory) as entries:
            of_interest = [entry for entry in entries if not entry.is_file(follow_symlinks=False)]
        for entry in of_interest:
            check()
            if not entry.is_symlink():
                visit([*parts, entry.name])
                continue
            target = os.readlink(entry)
            if _Walk(staged, dest).follow(parts, target) is None or _tarfile_refuses(
                staged, [*parts, entry.name], target
            ):
                os.unlink(entry)
                os.utime(directory, ns=(before.st_atime_ns, before.st_mtime_ns))
                fetched.files -= 1
                fetched.refuse("/".join([*parts, entry.name]), "a link that is not certain to stay inside dest")

    visit([])


class _Walk:
    """Resolves a link in dest as it will be once the staged tree is merged into it."""

    def __init__(self, staged: str, dest: str) -> None:
        self._roots = staged, dest
        self._hops = 0

    def follow(self, directory: list[str], target: str) -> list[str] | None:
        self._hops += 1
        if target.startswith("/") or self._hops > _MOST_HOPS:
            return None
        here = list(directory)
        # A fetch never replaces a directory. Anything else could become a link, and give a later ".." a new meaning.
        only_directories = True
        for part in target.split("/"):
            if part == "..":
                if not (here and only_directories):
                    return None
                here.pop()
            elif part not in ("", "."):
                mode, path = self._find(here, part)
                only_directories &= stat.S_ISDIR(mode)
                reached = self.follow(here, os.readlink(path)) if stat.S_ISLNK(mode) else [*here, part]
                if reached is None:
                    return None
                here = reached
        return here

    def _find(self, directory: list[str], name: str) -> tuple[int, str]:
        for root in self._roots:
            parent = os.path.join(root, *directory)
            with suppress(OSError):
                mode = os.lstat(f"{parent}/{name}").st_mode
                if os.path.realpath(parent) == parent:  # Not by way of a link that the other tree replaces.
                    return mode, f"{parent}/{name}"
        return 0, ""


def _tarfile_refuses(staged: str, parts: list[str], target: str) -> bool:
    """A second opinion, from the Pythons that have one."""
    member = tarfile.TarInfo("/".join(parts))
    member.type, member.linkname = tarfile.SYMTYPE, target
    try:
        getattr(tarfile, "data_filter", lambda *_: None)(member, staged)
    except tarfile.TarError:
        return True
    return False
