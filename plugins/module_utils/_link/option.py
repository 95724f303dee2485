# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Apart from the rest of the protocol, since every module needs this name, also one that has no link."""

from __future__ import annotations

LINK_OPTION = "_link"  # The action plugin adds it to the options, and takes it out of the result.
