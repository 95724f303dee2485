# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Stores a stopped sandbox's directories as a new generation of a cache, whole or not at all."""

from __future__ import annotations

import math

from ..._base import errors, units
from ..._base.files.pack import directories
from ..._base.text.display import quoted
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger, Made
from ..._core.report.outcome import Outcome
from ..._core.resources.labels import LabelKeys
from ..._core.resources.objects import VOLUME, Container
from ..._sandbox.container.accounts import file_owner
from .cache_spec import CacheSpec, Restored
from .copier import Copier, CopyReport, matches_in_workspace
from .generations import DATA, SEAL, SaveScope, current, list_caches
from .prune import remove_generations
from .scripts import FILES, MOUNT, SAVE


def save_cache(engine: Engine, ledger: Ledger, main: Container, cache: CacheSpec, restored: Restored) -> Outcome[bool]:
    """Save the cache, and return whether a listing shows it complete. `restored` is what the job began with."""
    keys, outcome, scope = ledger.keys, Outcome(False), SaveScope(ledger.keys, cache.key)
    made, copier = Made(scope), Copier(engine, ledger, main)
    volume, labels = scope.volume(DATA)

    def create_volume(part: str) -> None:
        name, labels = scope.volume(part)
        quota = keys.disk_limit(main.labels) if part == DATA else None
        if not scope.owns(ledger.create(made, VOLUME, name, lambda: engine.create_volume(name, labels, quota))):
            raise errors.SandboxError(f"the engine did not make the volume {name} as asked")

    def work() -> None:
        if restored.failed and cache.key in current(list_caches(engine, keys)):
            raise errors.SandboxError(
                "it would replace the stored cache, which this job could not restore. "
                "To start afresh, change the key or prune the caches."
            )
        owner = file_owner(engine, main.resource, main.labels[keys.user])
        paths = matches_in_workspace(engine, ledger, main, cache.rules) if cache.rules else cache.paths
        create_volume(DATA)
        limit = [str(math.ceil(cache.max_size / units.KIB)), units.format_size(cache.max_size)]
        container = copier.create(SAVE, cache, [*limit, *paths], volume, labels)
        engine.put_archive(container, MOUNT, [directories([FILES.removeprefix(f"{MOUNT}/")], owner.uid, owner.gid)])
        missing = _left_out(copier.run(container, paths), cache._replace(paths=paths), restored)
        outcome.warnings += [
            f"The cache {quoted(cache.key)} leaves out {quoted('/work/' + path)}, which is not a file or directory."
            for path in missing
        ]
        create_volume(SEAL)  # The container still holds the data volume, so no prune can remove it first.
        outcome.value = any(each.id == scope.generation and each.is_whole for each in list_caches(engine, keys))
        if not outcome.value:
            raise errors.SandboxError("a prune or a later save has removed it")

    if error := outcome.include(copier.attempt(volume, work)):
        outcome.warnings.append(f"The cache {quoted(cache.key)} was not saved: {error}")
    if outcome.value:
        ledger.keep(made)
    with outcome.catching():
        ledger.undo(made, engine.deadline.left())
    if outcome.value and not outcome.has_errors:
        outcome.warnings += _evict_older(engine, keys, cache.key)
    return outcome


def _left_out(report: CopyReport, cache: CacheSpec, restored: Restored) -> list[str]:
    """Return the paths that the copy lacks. Raise if the copy must not replace the stored cache."""
    if not report.copied:
        raise errors.SandboxError("none of its paths is a file or directory")
    if report.absent is None:
        if len(cache.paths) > 1:
            raise errors.SandboxError("the engine does not tell whether all of its paths were copied")
        return []
    for path in report.absent:
        if restored.key == cache.key and path in restored.paths:
            raise errors.SandboxError(
                f"the stored cache has {quoted('/work/' + path)}, which is no longer a file or directory"
            )
    return report.absent


def _evict_older(engine: Engine, keys: LabelKeys, key: str) -> list[str]:
    """Remove the key's older generations. A failure is returned as a warning, since this job did not make them."""
    try:
        stored = list_caches(engine, keys)
        newest = current(stored).get(key)
        older = [each for each in stored if newest and each.key == key and each.id < newest.id]
        if not remove_generations(engine, keys, older, retry_for=0).has_errors:
            return []
    except errors.EngineError:
        pass
    return [f"An older copy of the cache {quoted(key)} could not be removed. The next save or prune will remove it."]
