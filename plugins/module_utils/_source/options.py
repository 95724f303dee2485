# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads the option `src`, on whichever machine `files_on` names."""

from __future__ import annotations

from .._ansible.common_options import Params
from .._ansible.link import Link
from .._ansible.scalars import require_nonempty
from .._files.options import read_exclude
from .._files.source import LocalSource, Source
from .._link.files import ControllerSource


def read_source(params: Params, link: Link, *, of_job: bool = False) -> Source:
    path, exclude = require_nonempty("src", params["src"]), read_exclude(params)
    return ControllerSource(link.files) if link.files else LocalSource(path, exclude, "the build host", of_job=of_job)
