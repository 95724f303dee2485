# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads which hosts a sandbox has asked its proxy for."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from urllib.parse import unquote

from .._engine.engine import Engine
from .._errors import EngineError
from .._report.outcome import Outcome
from .._resources.labels import LabelKeys
from .._resources.sandboxes import SandboxContainers
from .._text.display import printable
from . import proxy

MOST_DESTINATIONS = 200
_MOST_NAMED = 10
_LINE = re.compile(rf"^{proxy.LOG_MARK} (allowed|refused) (\S+) ([0-9]{{1,5}})$".encode(), re.MULTILINE)


@dataclass
class Egress:
    host: str
    port: int
    allowed: bool
    count: int


def read_egress(engine: Engine, keys: LabelKeys, containers: SandboxContainers) -> Outcome[list[Egress]]:
    """Return the destinations in the proxy's log, the refused ones first. An unreadable log is only a warning."""
    outcome: Outcome[list[Egress]] = Outcome([])
    log = bytearray()
    for sidecar in containers.with_roles(keys, [proxy.PROXY]):
        try:
            engine.read_log(sidecar, lambda _, data: log.extend(data))
        except EngineError as error:
            outcome.warnings.append(f"egress is not known, as the proxy's log could not be read: {error}")
    counts = Counter(match.groups() for match in _LINE.finditer(bytes(log)))
    ordered = sorted(counts.items(), key=lambda item: item[0][0] == b"allowed")
    outcome.value = [
        Egress(printable(unquote(host.decode(errors="replace")))[:255], int(port), verdict == b"allowed", count)
        for (verdict, host, port), count in ordered[:MOST_DESTINATIONS]
    ]
    if len(counts) > MOST_DESTINATIONS or sum(counts.values()) >= proxy.MOST_LOGGED:
        outcome.warnings.append(
            f"egress is incomplete: it has the first {MOST_DESTINATIONS} destinations, "
            f"of {proxy.MOST_LOGGED} requests at most."
        )
    return outcome


def refusal_notes(egress: list[Egress]) -> list[str]:
    """Return a sentence that names the refused destinations, since a build's tools seldom blame the proxy."""
    refused = [f"{each.host}:{each.port}" for each in egress if not each.allowed]
    more = f" and {len(refused) - _MOST_NAMED} more" if len(refused) > _MOST_NAMED else ""
    return [f"The allow-list refused {', '.join(refused[:_MOST_NAMED])}{more}."] if refused else []
