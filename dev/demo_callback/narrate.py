"""An Ansible callback that shows each sandbox task's outcome in a few lines."""

import textwrap
from typing import Any

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "narrate"

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        self._display.display(f"\n* {task.name}")

    def v2_runner_on_ok(self, result: Any) -> None:
        self._show("ok", result._result, "green")

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._show("FAILED, as it should" if ignore_errors else "FAILED", result._result, "red")

    def _show(self, verdict: str, result: dict[str, Any], color: str) -> None:
        keys = ("rc", "timed_out", "stopped", "files", "verified") if "verified" in result else ()
        facts = ", ".join(f"{key}: {str(result[key]).lower()}" for key in keys if key in result)
        lines = [result.get("msg", "")]
        if facts and verdict == "ok":  # A job's steps were shown live, and a failure quotes its output.
            lines.append(textwrap.indent(result.get("stdout", ""), "| "))
        lines += [f"removed {each['kind']} {each['name']}" for each in result.get("removed", [])]
        self._display.display(f"  {verdict}" + (f" ({facts})" if facts else ""), color=color)
        if any(lines):
            self._display.display(textwrap.indent("\n".join(filter(None, lines)), "    "))
