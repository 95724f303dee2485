# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes the reflog out of a table of git's reftable format. It is compressed there, and can quote a URL's login."""

from __future__ import annotations

import struct
import zlib

_HEADER_SIZES = {b"REFT\1": 24, b"REFT\2": 28}
# A footer repeats the header, and then has three positions of the refs' indexes, two of the log, and a checksum.
_FOOTER_END = struct.Struct(">24sQQI")
_LOG_BLOCK = b"g"


def without_log(table: bytes) -> bytes | None:
    """Return the table with only its refs, or None if it has no log or is no table. The log is its last section."""
    size = _HEADER_SIZES.get(table[:5])
    if size is None or len(table) < 2 * size + _FOOTER_END.size:
        return None
    indexes, log_position, _, _ = _FOOTER_END.unpack(table[-_FOOTER_END.size :])
    end = size if table.startswith(_LOG_BLOCK, size) else log_position  # A first block's position is given as 0.
    if not end:
        return None
    footer: bytes = table[:size] + indexes + bytes(16)
    return table[:end] + footer + zlib.crc32(footer).to_bytes(4, "big")
