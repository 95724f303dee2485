# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options of a copy or a fetch, for their own modules and for sandbox_run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._files.pack import Exclude
from ..._files.unpack import FetchLimits
from ..._model.units import parse_count, parse_size

if TYPE_CHECKING:  # The controller reads these options too, and has no need of the SDK.
    from .common import Params, Spec

FILES_ON: Spec = {"files_on": {"type": "str", "default": "host", "choices": ["host", "controller"]}}

EXCLUDE: Spec = {"exclude": {"type": "list", "elements": "str", "default": []}}

FETCH_LIMITS: Spec = {"max_size": {"type": "raw", "default": "2GiB"}, "max_files": {"type": "int", "default": 200_000}}


def read_exclude(params: Params) -> Exclude:
    return Exclude(params["exclude"] or [])


def read_fetch_limits(params: Params) -> FetchLimits:
    return FetchLimits(
        parse_size("max_size", params["max_size"]), parse_count("max_files", params["max_files"], most=10_000_000)
    )
