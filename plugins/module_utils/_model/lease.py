# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The lease keeper: a sandbox's main process, whose end stops everything else in it."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping

from .._text.display import quoted
from .errors import BadInput
from .kernel import KEEPER_UID, REPORT_SCRIPT

KEEPER_USER = f"{KEEPER_UID}:{KEEPER_UID}"
KEEPER_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
READY = "lease keeper ready"

_HELD = "SANDBOX_HELD_"
_LOADS_CODE = re.compile(r"LD_.*|BASH_ENV|GCONV_PATH|LOCPATH|NLSPATH|TZDIR")


def keeper_command(expires: float) -> list[str]:
    """The time left is worked out at each start, with no program or file that a step could have written."""
    script = (
        f"set -e; export PATH={KEEPER_PATH} TZ=UTC0 TZDIR=/dev/null LC_ALL=C; now=$(date +%s); "
        f'left=$(({int(expires)} - ${{now:?}})); [ "$left" -gt 0 ]; (exec sleep 0); echo {READY}; exec sleep "$left"'
    )
    return ["/bin/sh", "-c", REPORT_SCRIPT + script]


def keeper_env(env: Mapping[str, str], image_env: Mapping[str, str]) -> dict[str, str]:
    """The container's variables. Those that could make the keeper load code from the workspace are held back."""
    held = {name: value for name, value in {**image_env, **env}.items() if _LOADS_CODE.fullmatch(name)}
    return {**env, **dict.fromkeys(held, ""), **{_HELD + name: value for name, value in held.items()}}


def held_back(container_env: Mapping[str, str]) -> dict[str, str]:
    """What `keeper_env` took out, to be given back to each command."""
    return {name.removeprefix(_HELD): value for name, value in container_env.items() if name.startswith(_HELD)}


def has_expired(expiry: float | None) -> bool:
    return expiry is not None and expiry <= time.time()


def refuse_keeper(user: str, uid: int) -> None:
    if uid == KEEPER_UID:
        raise BadInput(f"user {quoted(user)} is refused: uid {KEEPER_UID} keeps the lease, and could prolong it.")
