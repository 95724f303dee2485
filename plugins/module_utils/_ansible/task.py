# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs one operation as an Ansible task. This is the one place that exits or fails."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ansible.module_utils.basic import AnsibleModule, missing_required_lib

from .._base.scalars import Params, Spec
from .._core.engine.deadline import Cancellation
from .._core.engine.endpoint import SDK_IMPORT_ERROR
from .._core.link.option import LINK_OPTION
from .._core.report.message import failure_message
from .._core.report.outcome import Outcome
from . import common_options, private
from .cancellation import cancel_on_hangup, cancel_on_signals
from .result import as_result, masked, masked_result, shorten_passed_steps

T = TypeVar("T")
Expand = Callable[[dict[str, Any]], None]  # Rewrites the options' short forms, before Ansible checks them.


# Gets the options, the result and a function that masks secrets. Returns a line for the host's log, and its fields.
Record = Callable[[Params, dict[str, Any], Callable[[Any], Any]], tuple[str, dict[str, str]]]
_TIME_TO_LOG = 2


def sets_max_output(options: object) -> bool:
    """Whether the task or one of its steps sets max_output. Call this before the defaults are filled in."""
    if isinstance(options, dict):
        return options.get("max_output") is not None or sets_max_output(options.get("steps"))
    if isinstance(options, list):
        return any(map(sets_max_output, options))
    return "max_output" in str(options)  # Ansible also takes a step as JSON, or as key=value pairs.


class Module(AnsibleModule):
    def __init__(
        self, argument_spec: Spec, empty_result: dict[str, Any], expand: Expand | None, records_itself: bool
    ) -> None:
        self._records_itself = records_itself
        self._expand = expand
        self._empty_result = empty_result
        super().__init__(argument_spec={**common_options.COMMON, **argument_spec}, supports_check_mode=True)

    def fail_json(self, msg: str, **result: Any) -> NoReturn:
        """Fail with all of the return keys, even when Ansible itself refuses an option."""
        super().fail_json(msg=self.shown(msg), **{**self._empty_result, **self.invocation(), **result})

    def log(self, msg: str, log_args: Any = None) -> None:
        """Keep env and stdin out of the host's log. no_log would do that too, but it also censors the output."""
        if not self._records_itself:
            self.log_entry("Invoked (the arguments are not logged)", {})

    def log_entry(self, line: str, fields: dict[str, str]) -> None:
        """A log daemon that has stopped reading would hold the call for ever, so it gets a thread."""
        writer = threading.Thread(target=super().log, args=(line, fields), daemon=True)
        writer.start()
        writer.join(_TIME_TO_LOG)

    def invocation(self) -> dict[str, Any]:
        return {"invocation": {"module_args": self.shown(private.shown(self.params, self.argument_spec))}}

    def shown(self, value: Any) -> Any:
        return masked(self.params, value)

    def _log_invocation(self) -> None:
        """Replace Ansible's private method, which crashes on an option that is not UTF-8, as stdin may be."""
        self.log("")

    def _set_internal_properties(self, *args: Any, **kwargs: Any) -> None:
        """Prepare the options. Ansible has no public hook between reading them and checking them."""
        super()._set_internal_properties(*args, **kwargs)
        if not self._keep_remote_files:  # type: ignore[attr-defined]
            private.delete_payload()
        self._merge_extra_options()
        self.has_max_output = sets_max_output(self.params)
        if self._expand:
            self._expand(self.params)
        self.link = self.params.pop(LINK_OPTION, None)
        for refusal in private.refusals(self.params, self.argument_spec):
            self.fail_json(refusal)

    def _merge_extra_options(self) -> None:
        if "extra_options" in self.argument_spec and "extra_options" in self.params:
            extra = self.params.pop("extra_options")
            if not isinstance(extra, dict) or "extra_options" in extra:  # A null could be a lost selector.
                self.fail_json("extra_options must be a dictionary of the module's other options.")
            self.params.update(extra)


def perform(
    operate: Callable[[common_options.Task], Outcome[T]],
    empty: T,
    params: Params,
    cancellation: Cancellation,
    check_mode: bool = False,
    link: Params | None = None,
) -> tuple[Outcome[T], str | None]:
    """Run `operate` with a ledger, and close that. Return the outcome, and the engine's address if it is unusual."""
    outcome, other_host = Outcome(empty), None
    with outcome.catching():
        task = common_options.read_task(params, cancellation, check_mode, link)
        other_host = task.engine.endpoint.other_host
        with task.ledger:
            with outcome.catching():
                outcome = operate(task)
            task.ledger.close(outcome)
    return outcome, other_host


def run(
    argument_spec: Spec,
    operate: Callable[[common_options.Task], Outcome[T]],
    empty: T,
    expand: Expand | None = None,
    record: Record | None = None,
) -> NoReturn:
    """Run `operate` as the task, and exit with its result. `empty` is the result if the options are refused."""
    gc.freeze()  # What the imports made lasts as long as the process, so no collection need walk it, even at the exit.
    cancellation = Cancellation()
    cancel_on_signals(cancellation)
    module = Module(argument_spec, {**as_result(Outcome(empty)), "quoted_lines": []}, expand, record is not None)
    if SDK_IMPORT_ERROR:
        kind = {"failure_kind": "infrastructure"} if hasattr(empty, "failure_kind") else {}
        module.fail_json(missing_required_lib("docker"), exception=SDK_IMPORT_ERROR, **kind)
    with cancel_on_hangup(cancellation):
        outcome, other_host = perform(operate, empty, module.params, cancellation, module.check_mode, module.link)

    result = masked_result(outcome, module.params)
    if record and not module.check_mode:
        module.log_entry(*record(module.params, result, module.shown))
    result.update(outcome.for_action_plugin)
    if outcome.diff and module._diff:
        result["diff"] = module.shown(outcome.diff)
    for warning in outcome.warnings:
        module.warn(module.shown(warning))
    if outcome.failed:
        if not module.has_max_output:
            shorten_passed_steps(result.get("steps", []))
        module.fail_json(failure_message(outcome, other_host), **result)
    module.exit_json(failed=False, **result, **module.invocation())  # Without `failed`, Ansible would judge by `rc`.
