# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Keeps sensitive values out of the output that a message quotes."""

from __future__ import annotations

import re
from collections.abc import Iterable

SHORTEST_MASKED = 8
MASK = "********"


def mask_long_values(text: str, values: Iterable[str]) -> str:
    """Hides each line of each value. Shorter lines, such as the `test` of NODE_ENV=test, would match by chance."""
    lines = (line.strip() for value in values for line in value.splitlines())
    hidden = bytearray(len(text))  # Marked first and replaced afterwards, as values can overlap.
    for line in {line for line in lines if len(line) >= SHORTEST_MASKED and line in text}:
        start = -1
        while (start := text.find(line, start + 1)) >= 0:
            hidden[start : start + len(line)] = b"\1" * len(line)
    return "".join(MASK if run[1] else text[run.start() : run.end()] for run in re.finditer(b"(\1+)|\0+", hidden))
