# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Deletes the script that Ansible sent the module in. It holds every option, and stays if the task is cancelled."""

from __future__ import annotations

import inspect
import os
import re
from contextlib import suppress


def delete_payload() -> None:
    """Python has read it by now. With pipelining there is none, and an unprivileged become user may not delete it."""
    frame = inspect.currentframe()
    while frame and frame.f_back:  # While a module runs, sys.argv and __main__ name the module, not the script.
        frame = frame.f_back
    script = frame.f_code.co_filename if frame else ""
    if re.search(r"/ansible-tmp-[^/]+/AnsiballZ_[^/]+$", script):
        with suppress(OSError):
            os.unlink(script)
