# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from importlib import import_module
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._ansible.common_options import COMMON, EXTRA_OPTIONS

DOCUMENTATION = r"""
name: option_names
author: The buildhost.sandbox maintainers
short_description: List the options of one of this collection's modules
description:
  - Returns the names that a module's C(extra_options) can hold, without aliases.
options:
  _terms:
    description: The module's short name, such as V(sandbox_run).
    required: true
"""


class LookupModule(LookupBase):
    def run(self, terms: Any, variables: Any = None, **kwargs: Any) -> list[str]:
        try:
            specs = [import_module(f"..modules.{name}", __package__).ARGUMENT_SPEC for name in terms]
        except ModuleNotFoundError as error:
            raise AnsibleLookupError(f"buildhost.sandbox has no such module: {error}") from None
        return [name for spec in specs for name in {**COMMON, **spec} if name not in EXTRA_OPTIONS]
