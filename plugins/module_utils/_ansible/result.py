# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Turns an outcome into the return keys of a task, without secrets."""

from __future__ import annotations

import re
from dataclasses import fields, is_dataclass
from typing import Any

from .._base import errors, units
from .._base.scalars import Params
from .._base.text.capture import cut_further
from .._base.text.secrets import Secrets
from .._core.report.message import MOST_LISTED, quoted_lines
from .._core.report.outcome import Outcome
from .._core.resources.objects import Resource
from . import private

_MAY_REPEAT_A_SECRET = "cache", "egress", "failures", "refused", "services"
_DEFAULT_MAX_OUTPUT = units.MIB
_KEPT_OF_PASSED_STEP = 32 * units.KIB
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
    """Replace bytes that are not UTF-8. An option can bring one in, and the controller would drop the result."""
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


def _failure(error: errors.EngineError) -> dict[str, Any]:
    timed_out = isinstance(error, errors.TimedOut)
    return {"op": error.op, "ref": error.ref, "code": error.code, "message": error.message, "timed_out": timed_out}


def _plain(value: Any) -> Any:
    """Convert a value to JSON types. A dataclass gives a key for each field, except those with repr=False.

    A field that holds an Outcome adds that outcome's keys in place of its own.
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


def masked(params: Params, value: Any) -> Any:
    """Return the value without secrets, which may have been templated into another option."""
    return without_secrets(valid_utf8(value), private.secrets_in_any_text(params))


def masked_result(outcome: Outcome[Any], params: Params) -> dict[str, Any]:
    result = {**as_result(outcome), "quoted_lines": quoted_lines(outcome)}
    for part in (result, *result.get("steps", [])):
        part.update({key: masked(params, part[key]) for key in _MAY_REPEAT_A_SECRET if key in part})
    return result


def shorten_passed_steps(steps: list[dict[str, Any]]) -> None:
    """Cut the already truncated output of a failed job's passed steps further.

    Ansible prints the whole result of a failed task, and holds up to seven copies of it meanwhile. Output that is
    whole stays whole, as a playbook may parse it.
    """
    for step in (each for each in steps if each["rc"] == 0 and each["truncated"]):
        for stream in ("stdout", "stderr"):
            if step[f"{stream}_bytes"] > _DEFAULT_MAX_OUTPUT:
                step[stream] = cut_further(step[stream], step[f"{stream}_bytes"], _KEPT_OF_PASSED_STEP)
