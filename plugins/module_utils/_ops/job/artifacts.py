# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Fetches a job's artifacts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._files.unpack import FetchLimits, FetchResult
from ..._model.outcome import Outcome
from ..._model.workspace import REPO, parts_below
from ..._text.display import quoted
from ..common.inventory import noticing_removal
from ..transfer.fetch import fetch_from
from ..transfer.paths import resolve
from ..transfer.route import Route


class Artifact(NamedTuple):
    path: str  # Absolute, in or under REPO.
    optional: bool


def fetch_artifacts(
    route: Route,
    artifacts: Sequence[Artifact],
    dest: str,
    limits: FetchLimits,
    job_failed: bool,
) -> Outcome[FetchResult]:
    """One artifact that fails does not keep the others from arriving."""
    engine, container, outcome = route.engine, route.main, Outcome(FetchResult())
    for artifact in artifacts:
        if outcome.cancelled or outcome.sandbox_removed:
            break
        with outcome.catching(), noticing_removal(engine, container):
            source = resolve(engine, container, artifact.path)
            if source.exists:
                fetched = fetch_from(route, source, dest, parts_below(artifact.path, REPO), limits)
                outcome.include(fetched)
                outcome.value.add(fetched.value)
                continue
            engine.inspect(container.resource)  # A container that is gone has no files either.
            hint = " Artifacts are paths, not patterns." if set("*?[") & set(artifact.path) else ""
            if hint or not artifact.optional:
                notes = outcome.warnings if job_failed or artifact.optional else outcome.problems
                notes.append(f"The artifact {quoted(artifact.path)} is missing.{hint}")
    outcome.warnings += outcome.value.warnings()
    return outcome
