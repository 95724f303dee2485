# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The lease keeper: the process whose end stops everything else in a sandbox."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping

from ..._base.errors import BadInput
from ..._base.text.display import quoted
from .kernel_report import KEEPER_UID, REPORT_SCRIPT

KEEPER_USER = f"{KEEPER_UID}:{KEEPER_UID}"
KEEPER_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
READY = "lease keeper ready"

_HELD = "SANDBOX_HELD_"
_LOADS_CODE = re.compile(r"LD_.*|BASH_ENV|GCONV_PATH|LOCPATH|NLSPATH|TZDIR")


def keeper_command(expires: float) -> tuple[str, ...]:
    """Return the command of a keeper in the main container, which runs under an init."""
    script = f'{time_left(expires)}; (exec sleep 0); echo {READY}; exec sleep "$left"'
    return "/bin/sh", "-c", REPORT_SCRIPT + script


def time_left(expires: float) -> str:
    """Return shell code that sets `left` at each start, using nothing that a step can write."""
    return (
        f"set -e; export PATH={KEEPER_PATH} TZ=UTC0 TZDIR=/dev/null LC_ALL=C; now=$(date +%s); "
        f'left=$(({int(expires)} - ${{now:?}})); [ "$left" -gt 0 ]'
    )


def keeper_env(env: Mapping[str, str], image_env: Mapping[str, str]) -> dict[str, str]:
    """Return the container's variables, with those renamed that could make the keeper load a step's code."""
    held = {name: value for name, value in {**image_env, **env}.items() if _LOADS_CODE.fullmatch(name)}
    return {**env, **dict.fromkeys(held, ""), **{_HELD + name: value for name, value in held.items()}}


def restored_variables(container_env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that `keeper_env` renamed, which each command gets back."""
    return {name.removeprefix(_HELD): value for name, value in container_env.items() if name.startswith(_HELD)}


def has_expired(expiry: float | None) -> bool:
    return expiry is not None and expiry <= time.time()


def refuse_keeper(user: str, uid: int) -> None:
    if uid == KEEPER_UID:
        raise BadInput(f"user {quoted(user)} is refused: uid {KEEPER_UID} keeps the lease, and could prolong it.")
