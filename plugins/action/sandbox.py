# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The action plugin of every module. The modules work without it, as they must when called by their short names."""

from __future__ import annotations

import gc
import multiprocessing
import os
import threading
from typing import Any

from ansible.plugins.action.normal import ActionModule as NormalAction


class ActionModule(NormalAction):
    def run(self, tmp: Any = None, task_vars: Any = None) -> Any:
        """Ansible's worker outlives a controller that is killed or loses its terminal, and keeps ssh open.

        This ends the worker too. The module then finds its output closed, and takes that as a cancellation.
        """
        controller, done = multiprocessing.parent_process(), threading.Event()

        def watch() -> None:
            while controller and not done.wait(0.5):
                if os.getppid() != controller.pid:
                    os._exit(1)

        threading.Thread(target=watch, daemon=True).start()
        try:
            return super().run(tmp, task_vars)
        finally:
            done.set()

    def _configure_module(self, *args: Any, **kwargs: Any) -> Any:
        """Ansible parses every file of the payload here, and would spend much of that time collecting no garbage."""
        gc.disable()
        try:
            return super()._configure_module(*args, **kwargs)
        finally:
            gc.enable()
