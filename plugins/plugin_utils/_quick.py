# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Shortens a task's start on the controller."""

from __future__ import annotations

import gc
from typing import Any

from ansible.plugins.action.normal import ActionModule as Normal


class Quick(Normal):
    """Ansible parses every file of the payload, and its worker spends half of that time collecting no garbage."""

    def run(self, tmp: Any = None, task_vars: Any = None) -> Any:
        gc.disable()
        try:
            return super().run(tmp, task_vars)
        finally:
            gc.enable()
