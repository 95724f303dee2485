# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives a job its own copy of a cache."""

from __future__ import annotations

from ..._base.errors import EngineError, SandboxRemoved, VerificationFailed
from ..._base.text.display import quoted
from ..._base.workspace import REPO
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.report.outcome import Outcome
from ..._core.resources import listing
from ..._core.resources.objects import Container
from .cache_spec import CacheSpec, Restored
from .copier import Copier, matches_in_cache
from .generations import DATA, Generation, current, list_caches
from .scripts import RESTORE

_TRIES = 3  # Each key gets several tries, as a save may replace its generation between the listing and the copy.


def restore_cache(engine: Engine, ledger: Ledger, main: Container, cache: CacheSpec) -> Outcome[Restored]:
    """Copy the cache into the workspace. Fail if only a part may have arrived, and warn if the copy did nothing."""
    outcome = Outcome(Restored())
    tried: set[str] = set()
    candidates = [cache.key, *cache.fallback_keys]
    while not (outcome.value.key or outcome.value.failed or outcome.has_errors):
        try:
            stored = current(list_caches(engine, ledger.keys))
        except EngineError as error:
            _give_up(outcome, cache.key, error)
            break
        found = next((stored[key] for key in candidates if key in stored and stored[key].id not in tried), None)
        if found is None:
            break
        if len(tried) == _TRIES * len(candidates):
            _give_up(outcome, found.key, "other jobs kept replacing it")
            break
        tried.add(found.id)
        outcome.value = outcome.include(_copy(engine, ledger, main, cache, found))
    return outcome


def _give_up(outcome: Outcome[Restored], key: str, cause: object) -> None:
    outcome.value = Restored(failed=True)
    outcome.warnings.append(_not_restored(key, cause))


def _not_restored(key: str, cause: object) -> str:
    return f"The cache {quoted(key)} was not restored: {cause}"


def time_after_restore(engine: Engine, main: Container) -> int:
    """Return a whole second that is later than any restored file, and has begun by the engine's own clock."""
    with listing.noticing_removal(engine, main):
        info = engine.stat(main.resource, REPO)
        if info is None or info.mtime is None:
            raise VerificationFailed("stat-path", REPO, 200, "the engine does not tell the time of this directory")
    return int(info.mtime)


def _copy(engine: Engine, ledger: Ledger, main: Container, cache: CacheSpec, source: Generation) -> Outcome[Restored]:
    copier, volume = Copier(engine, ledger, main), source.parts[DATA].name
    outcome = Outcome(Restored())

    def work() -> None:
        paths = matches_in_cache(engine, ledger, main, volume, cache.rules) if cache.rules else cache.paths
        report = copier.run(copier.create(RESTORE, cache, paths, volume, None), paths)
        if report.copied:
            outcome.value = Restored(source.key, [path for path in paths if path not in (report.absent or [])])

    error = outcome.include(copier.attempt(volume, work))
    if copier.may_be_half_done and not outcome.cancelled:
        if listing.is_removed(engine, main):
            outcome.record(SandboxRemoved())
        else:
            outcome.problems += [_not_restored(source.key, error)] if error else []
            outcome.problems.append("No step was run, as the workspace may hold a part of that cache.")
    elif error:
        _give_up(outcome, source.key, error)
    return outcome
