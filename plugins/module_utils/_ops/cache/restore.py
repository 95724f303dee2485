# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives a job its own copy of a cache."""

from __future__ import annotations

from ..._engine.engine import Engine
from ..._model.cache import DATA, CacheSpec, Generation, current
from ..._model.errors import EngineError
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import Container
from ..._text.display import quoted
from ..common.inventory import list_caches
from .copier import FILES, NOTHING_THERE, Copier

# All is copied aside before any of it is moved into place, so that a copy that fails leaves no half of a cache.
_RESTORE = f"""
[ -f {FILES}/whole ] || exit {NOTHING_THERE}
aside=home/.sandbox-restore-$(date +%s)
trap 'chmod -R u+rwx $aside; rm -rf $aside' EXIT
mkdir $aside; n=0; result={NOTHING_THERE}
for path; do
  n=$((n + 1))
  if [ -d "{FILES}/$path" ] && [ ! -e "$path" ]; then cp -a "{FILES}/$path" $aside/$n; fi
done
n=0
for path; do
  n=$((n + 1))
  if [ -d $aside/$n ]; then mkdir -p "${{path%/*}}"; mv $aside/$n "$path"; result=0; fi
done
exit $result
"""
_TRIES = 3  # For one key, whose generation a save may replace between the listing and the copy.


def restore(engine: Engine, keys: LabelKeys, main: Container, cache: CacheSpec) -> Outcome[str | None]:
    """The value is the key that was restored."""
    outcome: Outcome[str | None] = Outcome(None, verified=True)
    tried: set[str] = set()
    candidates = [cache.key, *cache.fallback_keys]
    while outcome.value is None and not (outcome.failed or outcome.warnings) and len(tried) < _TRIES * len(candidates):
        try:
            stored = current(list_caches(engine, keys))
        except EngineError as error:
            outcome.warnings.append(f"The cache {quoted(cache.key)} was not restored: {error}")
            break
        found = next((stored[key] for key in candidates if key in stored and stored[key].id not in tried), None)
        if found is None:
            break
        tried.add(found.id)
        copied = _copy(engine, keys, main, cache, found)
        outcome.include(copied)
        outcome.value = copied.value
    return outcome


def _copy(
    engine: Engine, keys: LabelKeys, main: Container, cache: CacheSpec, source: Generation
) -> Outcome[str | None]:
    copier, volume = Copier(engine, keys, main), source.parts[DATA].name
    outcome: Outcome[str | None] = Outcome(None)

    def work() -> None:
        copied, _ = copier.run(copier.create(_RESTORE, cache.paths, volume, None))
        outcome.value = source.key if copied else None

    outcome.include(copier.during(volume, f"The cache {quoted(source.key)} was not restored", work))
    return outcome
