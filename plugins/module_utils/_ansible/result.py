# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Turns an outcome into the keys that a playbook sees."""

from __future__ import annotations

import re
from dataclasses import fields, is_dataclass
from typing import Any

from .._model.errors import EngineError, TimedOut
from .._model.message import MOST_LISTED
from .._model.outcome import Outcome
from .._model.resources import Resource
from .._text.secrets import Secrets

_SURROGATE = re.compile("[\ud800-\udfff]")


def as_result(outcome: Outcome[Any]) -> dict[str, Any]:
    failures = outcome.distinct_failures()
    return {
        **_plain(outcome.value),
        "changed": outcome.changed,
        "cancelled": outcome.cancelled,
        "failures": [_failure(error) for error in failures[:MOST_LISTED]],
        "failure_count": len(failures),
        "remaining": _plain(outcome.remaining),
        "verified": outcome.verified,
    }


def valid_utf8(value: Any) -> Any:
    """The controller drops a whole result for one byte that is not UTF-8, and an option can bring one in."""
    if isinstance(value, dict):
        return {valid_utf8(key): valid_utf8(each) for key, each in value.items()}
    if isinstance(value, list):
        return [valid_utf8(each) for each in value]
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) and not value.isascii() else value


def without_secrets(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, dict):
        return {key: without_secrets(each, secrets) for key, each in value.items()}
    if isinstance(value, list):
        return [without_secrets(each, secrets) for each in value]
    return secrets.mask(value) if isinstance(value, str) else value


def _failure(error: EngineError) -> dict[str, Any]:
    timed_out = isinstance(error, TimedOut)
    return {"op": error.op, "ref": error.ref, "code": error.code, "message": error.message, "timed_out": timed_out}


def _plain(value: Any) -> Any:
    """A dataclass's fields are its return keys, less those kept out of its repr.

    The keys of a field that is an outcome stand beside them.
    """
    if isinstance(value, Resource):
        return {"kind": value.kind, "id": value.id, "name": value.name}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if not is_dataclass(value):
        return valid_utf8(value)
    result = {}
    for field in (each for each in fields(value) if each.repr):
        content = getattr(value, field.name)
        result.update(as_result(content) if isinstance(content, Outcome) else {field.name: _plain(content)})
    return result
