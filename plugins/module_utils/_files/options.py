# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options of a copy or a fetch, for their own modules and for sandbox_run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._units import parse_count, parse_size
from .pack import Exclude
from .unpack import FetchLimits

FILES_ON: dict[str, dict[str, Any]] = {
    "files_on": {"type": "str", "default": "host", "choices": ["host", "controller"]}
}

EXCLUDE: dict[str, dict[str, Any]] = {"exclude": {"type": "list", "elements": "str", "default": []}}

FETCH_LIMITS: dict[str, dict[str, Any]] = {
    "max_size": {"type": "raw", "default": "2GiB"},
    "max_files": {"type": "int", "default": 200_000},
}


def read_exclude(params: Mapping[str, Any]) -> Exclude:
    return Exclude(params["exclude"] or [])


def read_fetch_limits(params: Mapping[str, Any]) -> FetchLimits:
    return FetchLimits(
        parse_size("max_size", params["max_size"]), parse_count("max_files", params["max_files"], most=10_000_000)
    )
