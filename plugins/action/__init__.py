# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes Ansible's output line-buffered, as it is on a terminal. Or `live` would reach a pipe or a file in blocks.

Only Ansible's main process writes the output, and it never flushes within a task. That process does not load the action
plugin, but it imports this package when it reads a task of the collection.
"""

from __future__ import annotations

import io
import sys

if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(line_buffering=True)
