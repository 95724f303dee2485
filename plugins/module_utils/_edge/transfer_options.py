# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options of a copy or a fetch, for their own modules and for sandbox_run."""

from __future__ import annotations

from .._files.unpack import Limits
from .._values.units import count, size
from .options import Params, Spec

EXCLUDE: Spec = {"exclude": {"type": "list", "elements": "str", "default": []}}

LIMITS: Spec = {"max_size": {"type": "raw", "default": "2GiB"}, "max_files": {"type": "int", "default": 200_000}}


def limits(params: Params) -> Limits:
    return Limits(size("max_size", params["max_size"]), count("max_files", params["max_files"], most=10_000_000))
