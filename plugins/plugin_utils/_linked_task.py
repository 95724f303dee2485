# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What the action plugin adds to a task with `live` or `files_on: controller`."""

from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..module_utils._link.option import LINK_OPTION
from ._channel import open_channel
from ._files import ControllerFiles
from ._link import LinkClient
from ._live import LiveDisplay

_SPOOL_DIRECTORY = "/var/tmp"  # /tmp is often in memory.


class LinkedTask:
    """`role` is what the role sandbox_build asks for, with the keys spool_directory and replace_results."""

    def __init__(
        self,
        module: str,
        task: Any,
        loader: Any,
        task_vars: Any,
        role: dict[str, Any],
        *,
        has_files: bool,
        is_shown: bool,
    ) -> None:
        self._host = task_vars["inventory_hostname"]
        self._spool_directory = role.get("spool_directory") or _SPOOL_DIRECTORY
        self._display = LiveDisplay(self._host, task_vars.get("ansible_play_batch", [])) if is_shown else None
        replaces = role.get("replace_results", False)
        files = ControllerFiles(module, task, loader, replaces_results=replaces) if has_files else None
        self._client = LinkClient(files, self._display) if has_files or is_shown else None

    def options(self) -> dict[str, Any]:
        tokens = self._client and list(self._client.tokens)
        return {LINK_OPTION: {"tokens": tokens, "live": bool(self._display), "spool_directory": self._spool_directory}}

    def start(self, connection: Any, interpreter: str) -> None:
        if self._client:
            self._client.start(open_channel(connection, interpreter, self._client.tokens))

    def close(self) -> None:
        if self._client:
            self._client.close()

    def finish(self, result: dict[str, Any]) -> None:
        if self._display:
            self._display.show(result.pop(LINK_OPTION, []))
            self._display.close()
        if self._client and self._client.failure:
            Display().warning(f"The link to {self._host} failed: {self._client.failure}")
