# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Opens the link to the controller for a task whose action plugin has offered one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ansible.module_utils.common.warnings import warn
from ansible.module_utils.parsing.convert_bool import boolean

from .._link.option import LINK_OPTION
from .._link.server import LinkServer
from .._link.wire import Tokens
from .._model.errors import BadInput
from .._model.live import LiveFeed
from .._model.outcome import Outcome
from .options.common import Task

T = TypeVar("T")

_EXCERPT, _LEAST_EXCERPT = 512, 32
_NEEDS = "needs the module's full name, which begins with buildhost.sandbox., and a task without async"


class Link(NamedTuple):
    live: LiveFeed | None
    files: LinkServer | None  # With files_on: controller.


def shorten_live_result(params: dict[str, Any], step: dict[str, Any] | None = None) -> None:
    """Before the defaults are filled in. Output that has been shown would only push the cause off the screen."""
    command = params if step is None else step
    is_live = params.get(LINK_OPTION, {}).get("live") and boolean(command.get("live"), strict=False)
    if is_live and command.get("max_output") is None:
        share = 2 * _EXCERPT // (1 if step is None else len(params["steps"]))
        command["max_output"] = max(_LEAST_EXCERPT, min(_EXCERPT, share))


def linked(operate: Callable[[Task, Link], Outcome[T]]) -> Callable[[Task], Outcome[T]]:
    return partial(_run_linked, operate)


def _run_linked(operate: Callable[[Task, Link], Outcome[T]], task: Task) -> Outcome[T]:
    has_files = task.params.get("files_on") == "controller"
    if task.link is None:
        if has_files:
            raise BadInput(f"files_on: controller {_NEEDS}.")
        if any(each.get("live") for each in (task.params, *(task.params.get("steps") or []))):
            warn(f"No output is shown, as live {_NEEDS}.")
    if not (task.link and task.link["tokens"]):
        return operate(task, Link(None, None))
    live = LiveFeed() if task.link["live"] else None
    server = LinkServer(Tokens(*task.link["tokens"]), live, task.engine.api_timeout)
    try:
        outcome = operate(task, Link(live, server if has_files else None))
    finally:
        server.close()
    outcome.for_action_plugin = {LINK_OPTION: live.take()} if live else {}  # So that the last lines need no wait.
    return outcome
