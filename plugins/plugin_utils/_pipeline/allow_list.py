# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The entries of allow.json, with which a later run admits what this one has reached."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ...module_utils._base.errors import BadInput
from ...module_utils._sandbox.network.proxy_spec import WEB_PORTS, AllowEntry, parse_allow_entry
from .summary import Summary


def entry_for(host: str, port: int | None) -> str:
    """Return the entry that admits this destination, with no port if that is one of the web's."""
    return str(AllowEntry(host, None if port in WEB_PORTS else port))


def reached_hosts(summary: Summary, given: Iterable[str]) -> set[str]:
    """`given` entries stay, so that the list does not shrink when a run leaves jobs out."""
    entries = set(given) - {"*"}
    for each in (each for job in summary["jobs"] for each in job["egress"]):
        entry = entry_for(each["host"], each["port"])
        with suppress(BadInput):  # The job has chosen the name, and Ansible would take it for a template.
            if each["allowed"] and not each["error"] and "*" not in entry:
                entries.add(str(parse_allow_entry(entry)))
    return entries
