# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads src and dest, on whichever machine `files_on` names."""

from __future__ import annotations

from ..._files.destination import Destination, LocalDestination
from ..._files.source import LocalSource, Source
from ..._link.files import ControllerDestination, ControllerSource
from ..link import Link
from .common import Params
from .scalars import require_nonempty
from .transfer import read_exclude, read_fetch_limits


def read_source(params: Params, link: Link, *, of_job: bool = False) -> Source:
    path, exclude = require_nonempty("src", params["src"]), read_exclude(params)
    return ControllerSource(link.files) if link.files else LocalSource(path, exclude, "the build host", of_job=of_job)


def read_destination(params: Params, link: Link, src: str | None = None) -> Destination:
    path, limits = require_nonempty("dest", params["dest"]), read_fetch_limits(params)
    return ControllerDestination(link.files) if link.files else LocalDestination(path, limits, src)
