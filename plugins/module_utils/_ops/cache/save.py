# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Stores a stopped sandbox's directories as a new generation of a cache, whole or not at all."""

from __future__ import annotations

import math

from ..._engine.engine import Engine
from ..._files.pack import directories
from ..._model.cache import DATA, SEAL, CacheSpec, SaveScope, current
from ..._model.errors import EngineError, SandboxError
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import VOLUME, Container
from ..._model.units import KIB, format_size
from ..._text.display import quoted
from ..common.inventory import list_caches
from ..common.users import account
from ..common.watchdog import watchdog
from ..teardown.rollback import Rollback
from .copier import FILES, MOUNT, NOTHING_THERE, Copier
from .prune import remove_generations

_SAVE = f"""
most=$1 limit=$2; shift 2; n=0; total=0
for path; do
  shift; n=$((n + 1))
  if [ -d "$path" ] && [ ! -L "$path" ]; then set -- "$@" "$path"; else echo "no directory $n"; fi
done
[ $# -gt 0 ] || exit {NOTHING_THERE}
for path; do size=$(du -sk "$path"); total=$((total + ${{size%%[!0-9]*}})); done
[ $total -le $most ] || {{ echo "it is larger than max_size ($limit)"; exit 1; }}
for path; do mkdir -p "{FILES}/${{path%/*}}"; cp -a "$path" "{FILES}/$path"; done
: >{FILES}/whole
"""


def save(engine: Engine, keys: LabelKeys, main: Container, cache: CacheSpec) -> Outcome[bool]:
    """The value is whether a listing has shown the new generation whole."""
    outcome, scope = Outcome(False), SaveScope(keys, cache.key)
    rollback, copier = Rollback(engine, scope), Copier(engine, keys, main)
    volume, labels = scope.volume(DATA)

    def create_volume(part: str) -> None:
        name, labels = scope.volume(part)
        quota = keys.disk_limit(main.labels) if part == DATA else None  # A copy of a sparse file can be far larger.
        if not scope.owns(rollback.track(VOLUME, name, lambda: engine.create_volume(name, labels, quota))):
            raise SandboxError(f"the engine did not make the volume {name} as asked")

    def work() -> None:
        owner = account(engine, main.resource, main.labels[keys.user])
        create_volume(DATA)
        limit = [str(math.ceil(cache.max_size / KIB)), format_size(cache.max_size)]
        container = copier.create(_SAVE, [*limit, *cache.paths], volume, labels)
        engine.put_archive(container, MOUNT, [directories([FILES.removeprefix(f"{MOUNT}/")], owner.uid, owner.gid)])
        copied, output = copier.run(container)
        missing = [path for n, path in enumerate(cache.paths, 1) if f"no directory {n}" in output.splitlines()]
        if not copied:
            raise SandboxError("none of its paths is a directory")
        outcome.warnings += [
            f"The cache {quoted(cache.key)} leaves out {quoted('/work/' + path)}, which is not a directory."
            for path in missing
        ]
        create_volume(SEAL)  # While the helper still holds the data, so that no prune can come between.
        outcome.value = any(each.id == scope.generation and each.is_whole for each in list_caches(engine, keys))
        if not outcome.value:
            raise SandboxError("a prune or a later save has removed it")

    with watchdog(engine, rollback.rescue):
        outcome.include(copier.during(volume, f"The cache {quoted(cache.key)} was not saved", work))
        if not outcome.value:
            outcome.include(rollback.run(engine.deadline.left() or engine.api_timeout))
    if outcome.value and not outcome.failed:
        outcome.warnings += _evict_older(engine, keys, cache.key)
    return outcome


def _evict_older(engine: Engine, keys: LabelKeys, key: str) -> list[str]:
    """Returns warnings. What stays is no leftover of this job, and the next save or a prune takes it."""
    try:
        stored = list_caches(engine, keys)
        newest = current(stored).get(key)
        older = [each for each in stored if newest and each.key == key and each.id < newest.id]
        if not remove_generations(engine, keys, older, retry_for=0).failed:
            return []
    except EngineError:
        pass
    return [f"An older copy of the cache {quoted(key)} could not be removed. The next save or prune will remove it."]
