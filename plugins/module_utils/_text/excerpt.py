# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The end of a command's output, fit for a message."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .display import shortened
from .masking import mask_long_values
from .secrets import Secrets
from .terminal import rendered

WINDOW = 64 * 1024  # How much of the output is looked at.


def last_lines(output: str, count: int, sensitive: Sequence[str], secrets: Secrets | None = None) -> list[str]:
    """As a terminal would show them. `output` is all of the output, or more than WINDOW characters of its end."""
    text = mask_long_values(output[-WINDOW:], sensitive)
    if len(output) > WINDOW:  # It may begin inside a sensitive value, which could then not be recognised.
        longest = max((len(line) for value in sensitive for line in value.splitlines()), default=0)
        text = text[min(longest, len(re.split("[\r\n]", text, maxsplit=1)[0])) :]
    lines: list[str] = []
    for line in reversed(text.split("\n")):
        if len(lines) < count and (shown := rendered(line)):
            lines.insert(0, shown)
    text = mask_long_values("\n".join(lines), sensitive)  # Again, as a change of colour may have stood inside a value.
    return [shortened(line) for line in (secrets.mask(text) if secrets else text).splitlines()]
