# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The option `cache` of sandbox_run."""

from __future__ import annotations

from ..._base import scalars
from ..._base.errors import BadInput
from ..._base.files.patterns import Parts, Rule, Rules, alternatives, fixed_start, split_negation
from ..._base.scalars import Params, Spec
from ..._base.text.display import quoted
from ..._base.units import parse_size
from ..._base.workspace import HOME, REPO, WORKSPACE, absolute, is_under, parts_below
from ..when import ON_SUCCESS, WHEN
from .cache_spec import CacheSpec

MOST_ENTRIES = 20  # Of cache, and of an entry's fallback_keys.
MOST_PATHS = 200
LONGEST_KEY = 512

_ENTRY: Spec = {
    "key": {"type": "raw", "no_log": False},
    "paths": {"type": "list", "elements": "str"},
    "fallback_keys": {"type": "list", "elements": "raw", "default": [], "no_log": False},
    "restore": {"type": "bool", "default": True},
    "save": {"type": "bool", "default": False},
    "when": {"type": "str", "default": ON_SUCCESS, "choices": list(WHEN)},
    "max_size": {"type": "raw", "default": "10GiB"},
}
CACHE: Spec = {"cache": {"type": "list", "elements": "dict", "default": [], "options": _ENTRY}}


def read_caches(params: Params) -> list[CacheSpec]:
    caches: list[CacheSpec] = []
    for number, given in enumerate(_limited("cache", params["cache"] or []), 1):
        try:
            cache = _cache(given)
            if cache.save and any(each.save and each.key == cache.key for each in caches):
                raise BadInput(f"An earlier entry saves the key {quoted(cache.key)} too. Give one entry all the paths.")
        except BadInput as error:
            raise BadInput(f"Entry {number} of cache: {error}") from error
        caches.append(cache)
    return caches


def _cache(given: Params) -> CacheSpec:
    key = _key("key", given["key"])
    texts = [scalars.require_nonempty("A path", each) for each in _limited("paths", given["paths"] or [], MOST_PATHS)]
    rules = [Rule(tuple(map(_path, alternatives(text))), is_negated) for text, is_negated in split_negation(texts)]
    if not rules:
        raise BadInput("paths is empty.")
    is_plain = not any(rule.is_negated or rule.patterns != (fixed_start(rule.patterns[0]),) for rule in rules)
    selection = Rules(rules)
    return CacheSpec(
        key=key,
        paths=["/".join(parts) for parts in selection.starts],
        rules=None if is_plain else selection,
        fallback_keys=[
            _key("A fallback key", each) for each in _limited("fallback_keys", given["fallback_keys"] or [])
        ],
        save=bool(given["save"]),
        max_size=parse_size("max_size", given["max_size"]),
        restore=given["restore"] is not False,
        when=given["when"] or ON_SUCCESS,
    )


def _limited(option: str, items: list[Params], most: int = MOST_ENTRIES) -> list[Params]:
    if len(items) > most:
        raise BadInput(f"{option} has more than {most} entries.")
    return items


def _key(what: str, given: object) -> str:
    key = scalars.require_nonempty(what, given)
    if not key.strip() or len(scalars.utf8(what, key)) > LONGEST_KEY:
        raise BadInput(f"{what} must have between 1 and {LONGEST_KEY} bytes, and not only spaces.")
    return key


def _path(given: str) -> Parts:
    path = absolute(given)
    if not any(is_under(path, top) and path != top for top in (REPO, HOME)):
        raise BadInput(f"The path {quoted(given)} is not below {REPO} or ~.")
    if "/$" in path:
        raise BadInput(f"The path {quoted(given)} has a variable. Name the directory, as in ~/.npm.")
    scalars.utf8("A path", path)
    return tuple(parts_below(path, WORKSPACE))
