# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads the JUnit and dotenv reports among a job's artifacts. A stranger's job has written them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from xml.parsers import expat

from ...module_utils._base.errors import SandboxError
from ...module_utils._base.text.display import one_line, quoted
from ...module_utils._base.text.secrets import Secrets
from ...module_utils._base.units import KIB, MIB
from .._gitlab.project import Project

MOST_FAILED_TESTS = 50
_DEEPEST_XML = 100
_LARGEST_JUNIT = 30 * MIB
_MOST_DOTENV_FILES, _LARGEST_DOTENV = 20, 64 * KIB


@dataclass
class Tests:
    total: int = 0
    failed: int = 0
    skipped: int = 0
    failures: list[dict[str, str]] = field(default_factory=list)  # The first ones, each with its name and message.
    unreadable: list[str] = field(default_factory=list)


def _files(artifacts: Project, patterns: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name for pattern in patterns for name in artifacts.matching(pattern)))


def read_junit(artifacts: Project, patterns: Sequence[str], secrets: Secrets, check: Callable[[], None]) -> Tests:
    tests = Tests()
    for name in _files(artifacts, patterns):
        check()
        try:
            _JUnitReader(tests, secrets).parse(artifacts.read(name, _LARGEST_JUNIT))
        except (expat.ExpatError, SandboxError, ValueError, LookupError):  # The last two are for an odd encoding.
            if len(tests.unreadable) < MOST_FAILED_TESTS:
                tests.unreadable.append(one_line(name))
    return tests


class _JUnitReader:
    def __init__(self, tests: Tests, secrets: Secrets) -> None:
        self._secrets = secrets
        self._tests = tests
        self._case: str | None = None  # The test that is being read, until it is seen to have failed.
        self._wants_text = False
        self._depth = 0

    def parse(self, content: bytes) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self._refuse  # Only a DOCTYPE can define entities that expand.
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.Parse(content, True)

    def _shown(self, text: str) -> str:
        return one_line(self._secrets.mask(text))

    def _refuse(self, *_: object) -> None:
        raise SandboxError("It has a DOCTYPE.")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tests, self._wants_text, self._depth = self._tests, False, self._depth + 1
        if self._depth > _DEEPEST_XML:
            raise SandboxError("It is nested too deeply.")
        if tag == "testcase":
            tests.total += 1
            self._case = ".".join(filter(None, map(attributes.get, ("classname", "name"))))
        elif tag == "skipped" and self._case is not None:
            tests.skipped, self._case = tests.skipped + 1, None
        elif tag in ("failure", "error") and self._case is not None:
            tests.failed += 1
            if len(tests.failures) < MOST_FAILED_TESTS:
                tests.failures.append(
                    {"name": self._shown(self._case), "message": self._shown(attributes.get("message", ""))}
                )
                self._wants_text = not attributes.get("message")
            self._case = None

    def _end(self, _: str) -> None:
        self._depth -= 1

    def _text(self, text: str) -> None:
        if self._wants_text and text.strip():
            self._tests.failures[-1]["message"], self._wants_text = self._shown(text), False


def read_dotenv(artifacts: Project, patterns: Sequence[str]) -> dict[str, str]:
    """As in GitLab, each line is NAME=value, and quotes are part of the value."""
    variables, names = {}, _files(artifacts, patterns)
    if len(names) > _MOST_DOTENV_FILES:
        raise SandboxError(f"The dotenv report has {len(names)} files, and at most {_MOST_DOTENV_FILES} are read.")
    for name in names:
        lines = artifacts.read(name, _LARGEST_DOTENV).decode("utf-8-sig", errors="replace").splitlines()
        for number, line in enumerate(lines, 1):
            if match := re.fullmatch(r"\s*([A-Za-z0-9_]+)\s*=([^\0]*)", line):
                variables[match[1]] = match[2].strip()
            elif line.strip() and not line.lstrip().startswith("#"):
                raise SandboxError(f"Line {number} of the dotenv report {quoted(name)} is not NAME=value.")
    return variables
