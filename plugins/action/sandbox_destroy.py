# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from ansible_collections.buildhost.sandbox.plugins.plugin_utils._quick import Quick


class ActionModule(Quick):
    pass
