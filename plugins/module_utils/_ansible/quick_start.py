# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes the imports that follow it quicker: they are most of a small task's time. Every module imports it first."""

from __future__ import annotations

import gc
from zipimport import zipimporter


def imports_done() -> None:
    gc.freeze()  # What is there now stays to the end, so neither a collection nor the exit need walk it.
    gc.enable()


if __spec__ and isinstance(__spec__.loader, zipimporter):
    gc.disable()
