# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A cache as a job asks for it, and what the job has restored of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._base.files.patterns import Rules
from ..when import ON_SUCCESS, is_due


class CacheSpec(NamedTuple):
    key: str
    paths: list[str]  # They are relative to the workspace, so each starts with repo/ or home/.
    rules: Rules | None  # With patterns, these say what in `paths` is meant.
    fallback_keys: list[str]
    save: bool
    max_size: int
    restore: bool = True
    when: str = ON_SUCCESS

    def is_saved(self, *, job_failed: bool) -> bool:
        return self.save and is_due(self.when, has_failed=job_failed)

    @property
    def has_home_path(self) -> bool:
        return any(path.partition("/")[0] == "home" for path in self.paths)


class Restored(NamedTuple):
    """Which key and paths of one cache a job has restored."""

    key: str | None = None
    paths: Sequence[str] = ()
    failed: bool = False  # There may have been something to restore, but the job has none of it.
