# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Adds bytecode to a packed module. Without it, the host compiles every file of the payload for every task.

The source stays beside it, and a Python that cannot read the bytecode uses the source.
"""

from __future__ import annotations

import base64
import fcntl
import io
import marshal
import os
import re
import sys
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from . import _store
from ._packing import reused_payload

_BASE64_ZIP = re.compile(rb"UEsDB[A-Za-z0-9+/=]+")
_UNCHECKED_HEADER = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)  # PEP 552: not compared with the source.


def is_our_python(interpreter: str, *, is_local: bool) -> bool:
    """As far as its name tells. Bytecode triples what is sent, so no other host gets it."""
    path = os.path.realpath(interpreter) if is_local else interpreter
    return os.path.basename(path) == "python{}.{}".format(*sys.version_info)


def with_bytecode(script: bytes, module: str) -> bytes:
    """The zip file is taken from Ansible's cache, as the script also holds the options, which may hold another."""
    with suppress(OSError):  # As from a home that has no locks. That only costs time.
        payload = reused_payload(module)  # Compiling costs more than one task saves, and some homes last only one run.
        if payload and (found := _BASE64_ZIP.search(payload.read_bytes())) and found[0] in script:
            return script.replace(found[0], _compiled_once(found[0], payload.with_name(f"{module}-bytecode")))
    return script


def _compiled_once(base64_zip: bytes, of_this_run: Path) -> bytes:
    """This run has a copy of its own, in case the stored one cannot be written, or another run replaces it."""
    stored, made_from = _store.DIRECTORY / of_this_run.name, MAGIC_NUMBER + Path(__file__).read_bytes() + base64_zip
    with of_this_run.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Or the worker of every host would compile it.
        if not (compiled := _store.load(stored, made_from) or _store.load(of_this_run, made_from)):
            compiled = _compiled(base64_zip)
            for path in (stored, of_this_run):
                _store.save(path, made_from, compiled)
    return compiled


def _compiled(base64_zip: bytes) -> bytes:
    file = io.BytesIO(base64.b64decode(base64_zip))
    with ZipFile(file, "a", ZIP_DEFLATED) as archive:
        for name in archive.namelist():
            if name.endswith(".py"):
                code = compile(archive.read(name), name, "exec", dont_inherit=True, optimize=0)
                archive.writestr(f"{name}c", _UNCHECKED_HEADER + marshal.dumps(code))
    return base64.b64encode(file.getvalue())
