# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes the imports that follow it quicker: they are most of a small task's time. Every module imports it first."""

from __future__ import annotations

import gc
import sys
from zipimport import zipimporter


class _CompileOnce(zipimporter):
    def get_filename(self, fullname: str) -> str:
        """zipimporter compiles a whole file only to tell its name. Every file of the payload has its source."""
        stem = f"{self.archive}/{self.prefix}{fullname.rpartition('.')[2]}"
        return f"{stem}/__init__.py" if self.is_package(fullname) else f"{stem}.py"


def imports_done() -> None:
    gc.freeze()  # What is there now stays to the end, so neither a collection nor the exit need walk it.
    gc.enable()


if __spec__ and isinstance(__spec__.loader, zipimporter):
    gc.disable()
    sys.path_hooks.insert(0, _CompileOnce)
    sys.path_importer_cache.pop(__file__.rpartition("/")[0], None)
