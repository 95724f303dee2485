# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs one operation as an Ansible task. This is the one place that calls exit_json or fail_json."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ansible.module_utils.basic import AnsibleModule, missing_required_lib

from .._engine.deadline import Cancellation
from .._engine.endpoint import SDK_IMPORT_ERROR
from .._link.option import LINK_OPTION
from .._model.message import failure_message
from .._model.outcome import Outcome
from .._text.masking import SHORTEST_MASKED
from .._text.secrets import Secrets
from . import private, quick_start
from .cancellation import cancel_on_hangup, cancel_on_signals
from .options.common import COMMON, Spec, Task, read_task
from .payload import delete_payload
from .result import as_result, valid_utf8, without_secrets

_MAY_REPEAT_A_SECRET = "cache", "egress", "failures", "refused"

T = TypeVar("T")
Expand = Callable[[dict[str, Any]], None]  # Rewrites the options' short forms, before Ansible checks them.


class _Module(AnsibleModule):
    def __init__(self, argument_spec: Spec, empty_result: dict[str, Any], expand: Expand | None) -> None:
        self._expand = expand
        self._empty_result = empty_result
        super().__init__(argument_spec={**COMMON, **argument_spec}, supports_check_mode=True)

    def fail_json(self, msg: str, **result: Any) -> NoReturn:
        """Ansible's own refusal of an option has all the return keys too."""
        super().fail_json(msg=self.shown(msg), **{**self._empty_result, **self.invocation(), **result})

    def log(self, msg: str, log_args: Any = None) -> None:
        """Ansible would put env and stdin in the host's log. no_log prevents that, but also censors the output."""
        super().log("Invoked (the arguments are not logged)")

    def invocation(self) -> dict[str, Any]:
        return {"invocation": {"module_args": self.shown(private.shown(self.params, self.argument_spec))}}

    def shown(self, value: Any) -> Any:
        """A secret may have been templated into another option, or have become a host name, in lower case."""
        secrets = list(private.secret_values(self.params))
        secrets += [each.lower() for each in secrets if len(each) >= SHORTEST_MASKED]
        return without_secrets(valid_utf8(value), Secrets(secrets))

    def _log_invocation(self) -> None:
        """Ansible's own crashes on an option that is not UTF-8, as stdin may be."""
        self.log("")

    def _set_internal_properties(self, *args: Any, **kwargs: Any) -> None:
        """Ansible has no public hook between reading the options and checking them."""
        super()._set_internal_properties(*args, **kwargs)
        if not self._keep_remote_files:  # type: ignore[attr-defined]
            delete_payload()
        if self._expand:
            self._expand(self.params)
        self.link = self.params.pop(LINK_OPTION, None)
        for refusal in private.refusals(self.params, self.argument_spec):
            self.fail_json(refusal)


def run(argument_spec: Spec, operate: Callable[[Task], Outcome[T]], empty: T, expand: Expand | None = None) -> NoReturn:
    """`operate` reads its options, and calls one operation. `empty` is the value if the options are refused."""
    quick_start.imports_done()
    cancellation = Cancellation()
    cancel_on_signals(cancellation)
    outcome, other_host = Outcome(empty), None
    module = _Module(argument_spec, as_result(outcome), expand)
    if SDK_IMPORT_ERROR:
        module.fail_json(missing_required_lib("docker"), exception=SDK_IMPORT_ERROR)
    with cancel_on_hangup(cancellation), outcome.catching():
        task = read_task(module.params, cancellation, module.check_mode, module.link)
        other_host = task.engine.endpoint.other_host
        outcome = operate(task)
    result = as_result(outcome)
    for part in (result, *result.get("steps", [])):
        part.update({key: module.shown(part[key]) for key in _MAY_REPEAT_A_SECRET if key in part})
    result.update(outcome.for_action_plugin)
    if outcome.diff and module._diff:
        result["diff"] = module.shown(outcome.diff)
    for warning in outcome.warnings:
        module.warn(module.shown(warning))
    if outcome.failed:
        module.fail_json(failure_message(outcome, other_host), **result)
    module.exit_json(failed=False, **result, **module.invocation())  # Without `failed`, Ansible would judge by `rc`.
