# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Finds the files in which git keeps logins, and takes those out of a URL, a text or a git configuration."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import reftable

_FOLDERS_WITH_URLS = "logs", "remotes", "branches", "lfs/logs"
_FIRST_BLOCK = 8000  # Git too calls a file binary if this much of it has a null byte.
_URL = re.compile(r"(?P<start>(?:[\w+.-]+::)?(?P<scheme>[A-Za-z][\w+.-]*)://)(?P<rest>.*)", re.DOTALL)
_URL_IN_TEXT = re.compile(r"(?<![A-Za-z0-9+])[A-Za-z][A-Za-z0-9+]*://\S+")
_HOST_AND_PORT = re.compile(r"(\[[^\]]*\]|[^:]*)(:\d*)?")
_SECTION = re.compile(r'\[(?P<name>[\w.-]*)(?:[ \t]+"(?P<subsection>(?:[^"\\\n]|\\.)*)")?\]')
_SETTING = re.compile(
    r'(?P<key>[A-Za-z][\w-]*)[ \t]*(?:=(?P<value>(?:[^"\\\n#;]|\\[\s\S]|"(?:[^"\\\n]|\\[\s\S])*")*))?'
)
_SECRET_KEY = re.compile(r"(extraheader|sshcommand|pass|passwd|password|passphrase|token|secret|api-?key)$", re.I)
_SECRET_HEADER = re.compile(r"(authorization|-token)[ \t]*:", re.I)
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", "\n": ""}


def without_login(url: str) -> str:
    """Return the URL without its login and its query. An ssh URL keeps its user, which names an account."""
    match = _URL.fullmatch(url)
    if not match:
        return re.sub(r"^[^/:@]*:[^/]*@(?=[^/@])", "", url)
    scheme, rest = match["scheme"].lower(), match["rest"]
    if scheme == "file" and rest.startswith("/"):
        return url
    end = len(rest.partition("/")[0])
    if "@" not in rest[:end] and not _HOST_AND_PORT.fullmatch(rest[:end]):  # The password has a slash in it.
        end = len(rest)
    login = rest[:end].rpartition("@")[0]
    place = rest[rest.rfind("@", 0, end) + 1 :]
    if "ssh" in scheme:
        user = login.partition(":")[0]
        return match["start"] + (f"{user}@" if user else "") + place
    return match["start"] + place.partition("?")[0]


def text_without_logins(text: str) -> str:
    return _URL_IN_TEXT.sub(lambda match: without_login(match[0]), text)


class Setting(NamedTuple):
    section: str
    subsection: str | None
    key: str
    value: str | None  # None for a key that stands alone, which means true.


def config_without_logins(text: str) -> str:
    """Return a git configuration without its logins. One that has none is returned as it is."""
    parts = list(_parts(text))
    settings = [each for each in parts if isinstance(each, Setting)]
    cleaned = [each for each in map(_cleaned, settings) if each]
    # A comment is often a setting that was switched off, so any that could hold a login goes too.
    is_plain = not any(re.search(r"[=@]|://", each) for each in parts if isinstance(each, str))
    if cleaned == settings and is_plain and text_without_logins(text) == text:
        return text
    lines, section = [], None
    for each in cleaned:
        if section != each[:2]:
            section = each[:2]
            lines.append(f"[{each.section}]" if each.subsection is None else _subsection_line(each))
        lines.append(f"\t{each.key}" if each.value is None else f"\t{each.key} = {_written(each.value)}")
    return "".join(f"{line}\n" for line in lines)


def included_paths(text: str) -> list[str]:
    """Return the paths of the files that a git configuration includes, under any condition."""
    settings = (each for each in _parts(text) if isinstance(each, Setting))
    return [each.value for each in settings if each.value and each.section.lower() in ("include", "includeif")]


def _cleaned(setting: Setting) -> Setting | None:
    """Return the setting without a login, or None if it serves only to log in."""
    section, key, value = setting.section.lower().partition(".")[0], setting.key.lower(), setting.value
    if section == "credential" or _SECRET_KEY.search(key) or _SECRET_HEADER.search(value or ""):
        return None
    if value and key.endswith("proxy") and "://" not in value:
        value = value.rpartition("@")[2]
    elif value and key.endswith(("url", "insteadof", "proxy")):
        value = without_login(value)
    subsection = setting.subsection
    if subsection:
        subsection = without_login(subsection) if section == "url" else text_without_logins(subsection)
    return setting._replace(subsection=subsection, value=value and text_without_logins(value))


def _parts(text: str) -> Iterator[Setting | str]:
    """Yield the settings as git reads them, and as text each comment and each line that git would refuse."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n") + "\n"
    position, section, subsection = 0, "", None
    while position < len(text):
        if text[position].isspace():
            position += 1
        elif match := _SECTION.match(text, position):
            section, position = match["name"], match.end()
            subsection = match["subsection"] and re.sub(r"\\(.)", r"\1", match["subsection"])
        elif (match := _SETTING.match(text, position)) and text[match.end() : match.end() + 1] in "\n#;":
            yield Setting(section, subsection, match["key"], match["value"] and _read(match["value"]))
            position = match.end()
        else:
            end = text.index("\n", position)
            yield text[position:end]
            position = end


def _read(written: str) -> str:
    return re.sub(r'"|\\([\s\S])', lambda match: _ESCAPES.get(match[1], match[1] or ""), written.strip(" \t"))


def _written(value: str) -> str:
    escaped = _escaped(value).replace("\n", "\\n").replace("\t", "\\t").replace("\b", "\\b")
    return f'"{escaped}"' if re.search(r"[#;]|^\s|\s$", value) else escaped


def _subsection_line(setting: Setting) -> str:
    return f'[{setting.section} "{_escaped(setting.subsection or "")}"]'


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')


class GitFiles:
    """Knows each git directory that it has been shown: a checkout's, a submodule's, a worktree's, or a bare one.

    Files are known by their inodes, so that no link to one of them carries the login in.
    """

    def __init__(self) -> None:
        self._cleaners: dict[tuple[int, int], Callable[[str], str]] = {}
        self._reftables: set[tuple[int, int]] = set()

    def visit(self, directory: str) -> None:
        """Look at a directory, before any of its files is packed."""
        if os.path.isdir(f"{directory}/.git"):
            self._find_files(f"{directory}/.git")
        is_repository = os.path.lexists(f"{directory}/HEAD") and any(
            os.path.lexists(f"{directory}/{name}") for name in ("objects", "commondir")
        )
        if is_repository or os.path.basename(directory) == ".git":
            self._find_files(directory)

    def cleaned(self, path: str, info: os.stat_result) -> bytes | None:
        """Return the file's content without logins, or None if it is to be packed as it is."""
        if (info.st_dev, info.st_ino) in self._reftables:
            return reftable.without_log(Path(path).read_bytes())
        clean = self._cleaners.get((info.st_dev, info.st_ino))
        text = _text(path, is_config=clean is config_without_logins) if clean else None
        return clean(text).encode(errors="surrogateescape") if clean and text is not None else None

    def _find_files(self, git_directory: str) -> None:
        with suppress(OSError):  # A directory that is excluded need not be readable.
            for name in sorted(os.listdir(git_directory)):
                if name == "config" or name.startswith(("config.", "config~")):  # Also config.worktree, and backups.
                    self._add_config(f"{git_directory}/{name}")
                else:
                    self._add(f"{git_directory}/{name}", text_without_logins)
        self._reftables.update(filter(None, map(_inode, glob.glob(f"{glob.escape(git_directory)}/reftable/*"))))
        for folder in _FOLDERS_WITH_URLS:
            for top, _, names in os.walk(f"{git_directory}/{folder}"):
                for name in names:
                    self._add(f"{top}/{name}", text_without_logins)

    def _add_config(self, path: str) -> None:
        if self._add(path, config_without_logins):
            with suppress(OSError):
                for included in included_paths(_text(path, is_config=True) or ""):
                    self._add_config(os.path.join(os.path.dirname(path), os.path.expanduser(included)))

    def _add(self, path: str, clean: Callable[[str], str]) -> bool:
        """Note how the file is to be cleaned, and return whether that is news."""
        inode = _inode(path)
        if inode is None or self._cleaners.get(inode) in (clean, config_without_logins):
            return False
        self._cleaners[inode] = clean
        return True


def _inode(path: str) -> tuple[int, int] | None:
    """Return the device and inode of the regular file that the path leads to."""
    with suppress(OSError, ValueError):
        info = os.stat(path)
        return (info.st_dev, info.st_ino) if stat.S_ISREG(info.st_mode) else None
    return None


def _text(path: str, *, is_config: bool) -> str | None:
    """Return the file's text, or None if it is binary, as the index is."""
    with open(path, "rb") as file:
        start = file.read(_FIRST_BLOCK)
        return None if b"\0" in start and not is_config else (start + file.read()).decode(errors="surrogateescape")
