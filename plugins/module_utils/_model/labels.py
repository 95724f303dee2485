# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The stored format: which labels make a resource part of a sandbox. See docs/labels-and-report.md."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._text.display import quoted
from .errors import BadInput
from .units import parse_timestamp

DEFAULT_PREFIX = "buildhost.sandbox"


class LabelKeys:
    """The label keys under one prefix."""

    def __init__(self, prefix: str | None) -> None:
        if prefix is None or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_./-]{0,127}", prefix):
            raise BadInput(
                f"label_prefix {quoted(prefix or '')} is not valid: use 1 to 128 ASCII letters, digits, "
                "'_', '.', '/' or '-', starting with a letter or digit."
            )
        self.prefix = prefix
        self.id = f"{prefix}.id"
        self.expires = f"{prefix}.expires"
        self.instance = f"{prefix}.instance"
        self.role = f"{prefix}.role"
        self.user = f"{prefix}.user"
        self.settings = f"{prefix}.settings"

    def identity_labels(self, name: str | None = None) -> dict[str, str]:
        """What every resource of one sandbox carries, or of any sandbox if no name is given."""
        return {self.prefix: "1"} if name is None else {self.prefix: "1", self.id: name}

    def is_reserved(self, key: str) -> bool:
        return key == self.prefix or key.startswith(f"{self.prefix}.")

    def is_helper(self, labels: Mapping[str, str]) -> bool:
        return bool(labels.get(self.role))

    def expiry(self, labels: Mapping[str, str]) -> float | None:
        return parse_timestamp(labels.get(self.expires))


def has_labels(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= labels.items()
