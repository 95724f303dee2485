# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options that sandbox_destroy and sandbox_prune share."""

from __future__ import annotations

from typing import Any

from .._ops.teardown import RETRY_FOR
from .._values.units import duration
from .options import Params, Spec

TEARDOWN: Spec = {
    "keep_volume": {"type": "bool", "default": False},
    "retry_for": {"type": "raw", "default": f"{RETRY_FOR}s"},
    "timeout": {"type": "raw", "default": "10m"},
}


def teardown_options(params: Params) -> dict[str, Any]:
    return {"keep_volume": params["keep_volume"], "retry_for": duration("retry_for", params["retry_for"], zero_ok=True)}
