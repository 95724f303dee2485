# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs one operation as an Ansible task. This is the one place that calls exit_json or fail_json."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from ansible.module_utils.basic import AnsibleModule, missing_required_lib

from .._runner.endpoint import SDK_IMPORT_ERROR
from .._runner.engine import Engine
from .._values.deadline import Cancellation
from .._values.labels import Labels
from .._values.message import failure_message
from .._values.report import Report
from .._values.text import MASK
from .._values.units import duration
from . import options, quick_start
from .endings import cancel_on_hangup, cancel_on_signals
from .options import Params, Spec


class Task(NamedTuple):
    params: Params
    engine: Engine  # It has made no call yet, and its deadline is the `timeout` option.
    timeout: float
    labels: Labels
    check_mode: bool


class _Module(AnsibleModule):
    def __init__(self, argument_spec: Spec, blank: Report) -> None:
        self._blank = blank
        super().__init__(argument_spec={**options.COMMON, **argument_spec}, supports_check_mode=True)

    def fail_json(self, msg: str, **result: Any) -> NoReturn:
        """Ansible's own refusal of an option carries the report too."""
        super().fail_json(msg=msg, **{**self._blank.result(), **self.invocation(), **result})

    def log(self, msg: str, log_args: Any = None) -> None:
        """Ansible would put env and stdin in the host's log. no_log prevents that, but also censors the output."""
        super().log("Invoked (the arguments are not logged)")

    def invocation(self) -> dict[str, Any]:
        return {"invocation": {"module_args": _without_secrets(self.params)}}


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: MASK if key in ("env", "stdin") and each else _without_secrets(each) for key, each in value.items()
        }
    return [_without_secrets(each) for each in value] if isinstance(value, list) else value


def run(argument_spec: Spec, operate: Callable[[Task], Report], blank: Report) -> NoReturn:
    """`operate` reads its options, which may raise BadInput, and then makes one call to an operation."""
    quick_start.imports_done()
    cancellation = Cancellation()
    cancel_on_signals(cancellation)
    module = _Module(argument_spec, blank)
    if SDK_IMPORT_ERROR:
        module.fail_json(missing_required_lib("docker"), exception=SDK_IMPORT_ERROR)
    with cancel_on_hangup(cancellation):
        report, message = perform(module.params, operate, blank, cancellation, module.check_mode)
    result = report.result()
    if report.diff and module._diff:
        result["diff"] = report.diff
    for warning in report.warnings:
        module.warn(warning)
    if report.failed:
        module.fail_json(message, **result)
    module.exit_json(failed=False, **result, **module.invocation())  # Without `failed`, Ansible would judge by `rc`.


def perform(
    params: Params, operate: Callable[[Task], Report], blank: Report, cancellation: Cancellation, check_mode: bool
) -> tuple[Report, str]:
    """The report, and the message to give if it has failed."""
    with blank.catching():
        api_timeout, timeout = duration("api_timeout", params["api_timeout"]), duration("timeout", params["timeout"])
        engine = Engine(options.endpoint(params), api_timeout, timeout, cancellation)
        report = operate(Task(params, engine, timeout, Labels(params["label_prefix"]), check_mode))
        return report, failure_message(report, engine.endpoint.other_host)
    return blank, failure_message(blank)
