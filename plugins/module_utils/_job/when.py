# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The option `when` of a step, and of a cache's save."""

from __future__ import annotations

ON_SUCCESS, ON_FAILURE, ALWAYS = WHEN = ("on_success", "on_failure", "always")


def is_due(when: str, *, has_failed: bool) -> bool:
    return when in (ALWAYS, ON_FAILURE if has_failed else ON_SUCCESS)
