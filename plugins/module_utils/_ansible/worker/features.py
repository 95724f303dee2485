# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Imports the features that a task loads only on use, so that the process of each job inherits them.

Docker's code is left out: few jobs need it, and those take seconds in any case.
"""

# ruff: noqa: F401
from ..._base.files import log
from ..._job import own_container
from ..._job.cache import restore, save
from ..._job.git import clone
from ..._job.setup import prepare
from ..._job.source import copy
from ..._sandbox import restart
from ..._sandbox.images import untrusted
from ..._sandbox.network import cut, trust
from ..._sandbox.step import script
