# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads what a sandbox asked its proxy for, and cuts it off from that proxy."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from urllib.parse import unquote

from ..._engine.engine import Engine
from ..._model import proxy
from ..._model.errors import EngineError, VerificationFailed
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.sandbox import SandboxContainers
from ..._model.scope import ResourceScope
from ..._text.display import printable
from ..common.kernel import survey
from ..teardown.sweep import teardown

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
    """The refused ones come first. A log that cannot be read is only a warning."""
    outcome: Outcome[list[Egress]] = Outcome([], verified=True)
    log = bytearray()
    for helper in containers.with_roles(keys, [proxy.PROXY]):
        try:
            engine.read_log(helper, lambda _, data: log.extend(data))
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
    """For a failed job, whose tools seldom say that it was the proxy."""
    refused = [f"{each.host}:{each.port}" for each in egress if not each.allowed]
    more = f" and {len(refused) - _MOST_NAMED} more" if len(refused) > _MOST_NAMED else ""
    return [f"The allow-list refused {', '.join(refused[:_MOST_NAMED])}{more}."] if refused else []


def cut_egress(engine: Engine, keys: LabelKeys, containers: SandboxContainers) -> Outcome[SandboxContainers]:
    """The proxy and its relay are removed, so no restart brings them back. The value is the sandbox without them."""
    main, doomed = containers.main, containers.with_roles(keys, proxy.ROLES)
    rest = containers._replace(helpers=[each for each in containers.helpers if each not in doomed])
    outcome = Outcome(containers, verified=True)
    if doomed:
        outcome.include(teardown(engine, ResourceScope(keys, keys.identity_labels(main.labels[keys.id]), doomed)))
    if doomed and not outcome.failed:
        outcome.value = rest
        with outcome.catching():
            if main.alive and proxy.PROXY_UID in survey(engine, main.resource).uids:
                words = "the engine said that the proxy was removed, but a process of it is still running"
                raise VerificationFailed("remove-container", doomed[0].name, 204, words)
    return outcome
