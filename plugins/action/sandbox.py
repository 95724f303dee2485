# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The action plugin of every module. Only `live` and `files_on: controller` need it: short names skip it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action.normal import ActionModule as NormalAction

from ..plugin_utils._bytecode import is_our_python, with_bytecode
from ..plugin_utils._orphan import ending_with_the_controller
from ..plugin_utils._packing import reusing_payload

if TYPE_CHECKING:
    from ..plugin_utils._linked_task import LinkedTask

_ROLE_OPTION = "_sandbox_build"  # Only that role's task has it.


class ActionModule(NormalAction):
    _link: LinkedTask | None = None

    @property
    def _module_name(self) -> str:
        return str(self._task.action).rpartition(".")[2]  # In ansible-core 2.16, resolved_action is this plugin.

    @property
    def _interpreter(self) -> str:
        """The host's. It is known once the module is packed."""
        return (self._used_interpreter or "").removeprefix("#!")

    def run(self, tmp: Any = None, task_vars: Any = None) -> Any:
        with ending_with_the_controller():  # The module then finds its output closed, which cancels it.
            return super().run(tmp, task_vars)

    def _execute_module(self, task_vars: Any, **kwargs: Any) -> Any:  # type: ignore[override]  # As `run` calls it.
        options, task = dict(self._task.args), self._task
        role = options.pop(_ROLE_OPTION, {})
        has_files, wants_live = options.get("files_on") == "controller", _wants_live(options)
        if (has_files or wants_live) and not task.async_val:
            from ..plugin_utils._linked_task import LinkedTask  # Forty files, which other tasks need not compile.

            is_shown = wants_live and not (task.no_log or self._play_context.no_log)
            self._link = LinkedTask(
                self._module_name, task, self._loader, task_vars, role, has_files=has_files, is_shown=is_shown
            )
            options.update(self._link.options())
        try:
            result = super()._execute_module(module_args=options, task_vars=task_vars, **kwargs)
        finally:
            if self._link:
                self._link.close()
        if self._link:
            self._link.finish(result)
        return result

    def _configure_module(self, *args: Any, **kwargs: Any) -> Any:
        with reusing_payload(self._module_name):
            return super()._configure_module(*args, **kwargs)

    def _transfer_data(self, remote_path: Any, data: Any) -> Any:
        return super()._transfer_data(remote_path, self._with_bytecode(data))

    def _low_level_execute_command(self, *args: Any, **kwargs: Any) -> Any:
        if self._link and self._interpreter:
            self._link.start(self._connection, self._interpreter)
        if "in_data" in kwargs:
            kwargs["in_data"] = self._with_bytecode(kwargs["in_data"])
        return super()._low_level_execute_command(*args, **kwargs)

    def _with_bytecode(self, data: Any) -> Any:
        """The module goes to the host as a file or, with pipelining, as a command's stdin."""
        is_local = self._connection.transport == "local"
        if isinstance(data, bytes) and is_our_python(self._interpreter, is_local=is_local):
            return with_bytecode(data, self._module_name)
        return data


def _wants_live(options: Any) -> bool:
    """The task's own option, or a step's."""
    if isinstance(options, dict):
        return bool(boolean(options.get("live"), strict=False)) or _wants_live(options.get("steps"))
    return isinstance(options, list) and any(map(_wants_live, options))
