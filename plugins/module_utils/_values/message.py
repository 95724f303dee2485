# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Words a failed report for the person who has to act on it."""

from __future__ import annotations

import shlex

from .objects import CONTAINER, NETWORK, VOLUME, Thing
from .report import MOST_LISTED, Report
from .text import one_line

_REMOVE = {CONTAINER: "docker rm -f", VOLUME: "docker volume rm", NETWORK: "docker network rm"}


def failure_message(report: Report, other_host: str | None = None) -> str:
    """`other_host` is the engine's address, if it is not where the docker command looks by default."""
    lines = list(report.problems)
    faults = report.faults()
    if faults:
        lines.append("1 engine operation failed:" if len(faults) == 1 else f"{len(faults)} engine operations failed:")
        lines += [f"  {error}" for error in faults[:MOST_LISTED]] + _more(len(faults), "")
    if report.remaining:
        lines += _leftovers(report, other_host)
    if not report.verified and (faults or not lines):
        lines.append("The result is not verified: no closing look at the engine succeeded.")
    return "\n".join(lines)


def describe(thing: Thing) -> str:
    name = one_line(thing.name)
    return f"{thing.kind} {name}" + ("" if _handle(thing) == name else f" ({_handle(thing)})")


def describe_all(things: list[Thing]) -> str:
    return ", ".join([describe(thing) for thing in things[:MOST_LISTED]] + _more(len(things), "", indent=""))


def _leftovers(report: Report, other_host: str | None) -> list[str]:
    lines = ["Still there:" if report.verified else "Not known to be gone or stopped:"]
    commands = []
    for kind, remove in _REMOVE.items():
        things = [thing for thing in report.remaining if thing.kind == kind]
        for thing in things[:MOST_LISTED]:
            holders = report.holders.get(thing.key)
            lines.append(f"  {describe(thing)}" + (f", held by {describe_all(holders)}" if holders else ""))
        lines += _more(len(things), f" of kind {kind}")
        if things:
            commands.append(f"  {remove} {shlex.join(_handle(thing) for thing in things[:MOST_LISTED])}")
    where = f" (with DOCKER_HOST={shlex.quote(one_line(other_host))})" if other_host else ""
    holding = {holder.key for holders in report.holders.values() for holder in holders}
    when = ", once the holders have let go" if holding - {thing.key for thing in report.remaining} else ""
    return [*lines, f"To finish by hand{where}{when}:", *commands]


def _handle(thing: Thing) -> str:
    """What to type for it. An id is preferred, since a name may be someone else's by then."""
    return one_line(thing.name if thing.id in ("", thing.name) else thing.id[:12])


def _more(total: int, what: str, indent: str = "  ") -> list[str]:
    return [f"{indent}and {total - MOST_LISTED} more{what}"] if total > MOST_LISTED else []
