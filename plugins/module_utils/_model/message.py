# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Words a failed outcome for the person who has to act on it."""

from __future__ import annotations

import shlex
from typing import Any

from .._text.display import one_line
from .outcome import Outcome
from .resources import CONTAINER, NETWORK, VOLUME, Resource

MOST_LISTED = 25

_REMOVE = {CONTAINER: "docker rm -f", VOLUME: "docker volume rm", NETWORK: "docker network rm"}


def failure_message(outcome: Outcome[Any], other_host: str | None = None) -> str:
    """`other_host` is the engine's address, if it is not where the docker command looks by default."""
    lines = list(outcome.problems)
    failures = outcome.distinct_failures()
    if failures:
        lines.append(
            "1 engine operation failed:" if len(failures) == 1 else f"{len(failures)} engine operations failed:"
        )
        lines += [f"  {error}" for error in failures[:MOST_LISTED]] + _more(len(failures), "")
    if outcome.remaining:
        lines += _leftovers(outcome, other_host)
    if not outcome.verified and (failures or not lines):
        lines.append("The result is not verified: no closing look at the engine succeeded.")
    return "\n".join(lines)


def describe(resource: Resource) -> str:
    name = one_line(resource.name)
    return f"{resource.kind} {name}" + ("" if _handle(resource) == name else f" ({_handle(resource)})")


def describe_all(resources: list[Resource]) -> str:
    return ", ".join(
        [describe(resource) for resource in resources[:MOST_LISTED]] + _more(len(resources), "", indent="")
    )


def _leftovers(outcome: Outcome[Any], other_host: str | None) -> list[str]:
    lines = ["Still there:" if outcome.verified else "Not known to be gone or stopped:"]
    commands = []
    for kind, remove in _REMOVE.items():
        resources = [resource for resource in outcome.remaining if resource.kind == kind]
        for resource in resources[:MOST_LISTED]:
            holders = outcome.holders.get(resource.key)
            lines.append(f"  {describe(resource)}" + (f", held by {describe_all(holders)}" if holders else ""))
        lines += _more(len(resources), f" of kind {kind}")
        if resources:
            commands.append(f"  {remove} {shlex.join(_handle(resource) for resource in resources[:MOST_LISTED])}")
    where = f" (with DOCKER_HOST={shlex.quote(one_line(other_host))})" if other_host else ""
    holding = {holder.key for holders in outcome.holders.values() for holder in holders}
    when = ", once the holders have let go" if holding - {resource.key for resource in outcome.remaining} else ""
    return [*lines, f"To finish by hand{where}{when}:", *commands]


def _handle(resource: Resource) -> str:
    """What to type for it. An id is preferred, since a name may be someone else's by then."""
    return one_line(resource.name if resource.id in ("", resource.name) else resource.id[:12])


def _more(total: int, what: str, indent: str = "  ") -> list[str]:
    return [f"{indent}and {total - MOST_LISTED} more{what}"] if total > MOST_LISTED else []
