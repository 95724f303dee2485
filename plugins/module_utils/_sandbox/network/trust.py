# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Writes the files with which a sandbox's programs trust its proxy, for the hosts that have a credential."""

from __future__ import annotations

import base64
import binascii
import hashlib
import re
import ssl
import struct
from collections.abc import Sequence
from contextlib import suppress

from ..._base.errors import VerificationFailed
from ..._base.files.pack import archive_below
from ..._base.workspace import TRUST, WORKSPACE, Entry
from ..._core.engine import image_calls
from ..._core.engine.engine import Engine, in_parallel
from ..._core.resources.labels import LabelKeys
from ..._core.resources.sandboxes import SandboxContainers
from ..container.accounts import read_text
from .basics import APT_CONFIG, BUNDLE, BUNDLE_VARIABLES, JAVA_STORE, PROXY
from .proxy import TRUSTED
from .proxy_spec import ProxySpec

# Debian, Ubuntu and Alpine have the first, and the RHEL family the second.
_IMAGE_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")
_JKS_MAGIC, _JKS_VERSION, _JKS_TRUSTED_CERTIFICATE = 0xFEEDFEED, 2, 2


def install_trust(engine: Engine, keys: LabelKeys, sandbox: SandboxContainers, spec: ProxySpec) -> None:
    """Write the files, once the proxy is ready. They replace the image's authorities, so they have those too."""
    if not spec.usable_credentials:
        return
    (proxy,), main = sandbox.with_roles(keys, [PROXY]), sandbox.main.resource
    image = image_calls.inspect(engine, sandbox.main.image_id)
    named = {path for name in BUNDLE_VARIABLES if (path := image.env.get(name, "") if image else "").startswith("/")}
    sources = [(proxy, TRUSTED), *((main, path) for path in sorted({*_IMAGE_BUNDLES, *named}))]
    ours, *theirs = in_parallel(lambda source: read_text(engine, *source).encode(errors="replace"), sources)
    if not certificates_in(ours):
        raise VerificationFailed("get-archive", proxy.name, 200, "the proxy is ready, but has no authority")
    certificates = certificates_in(b"\n".join([ours, *theirs]))
    files = {
        BUNDLE: in_pem(certificates),
        JAVA_STORE: _java_key_store(certificates),
        APT_CONFIG: f'Acquire::https::CaInfo "{BUNDLE}";\n'.encode(),
    }
    entries = [Entry(TRUST, 0o755, 0, 0), *(Entry(path, 0o644, 0, 0, content) for path, content in files.items())]
    engine.put_archive(main, WORKSPACE, [archive_below(WORKSPACE, entries)])


def certificates_in(pem: bytes) -> list[bytes]:
    """Return each certificate once, in DER."""
    found = []
    for encoded in _CERTIFICATE.findall(pem):
        with suppress(binascii.Error):
            found.append(base64.b64decode(encoded))
    return list(dict.fromkeys(found))


def in_pem(certificates: Sequence[bytes]) -> bytes:
    return "".join(map(ssl.DER_cert_to_PEM_cert, certificates)).encode()


def _java_key_store(certificates: Sequence[bytes]) -> bytes:
    """Return a key store in the format JKS, which every Java reads. It has the customary password."""

    def text(value: str) -> bytes:
        return struct.pack(">H", len(value)) + value.encode()

    store = struct.pack(">III", _JKS_MAGIC, _JKS_VERSION, len(certificates))
    for number, certificate in enumerate(certificates):
        store += struct.pack(">I", _JKS_TRUSTED_CERTIFICATE) + text(f"authority-{number}") + struct.pack(">Q", 0)
        store += text("X.509") + struct.pack(">I", len(certificate)) + certificate
    checked = "changeit".encode("utf-16-be") + b"Mighty Aphrodite" + store  # The format prescribes these words.
    return store + hashlib.sha1(checked, usedforsecurity=False).digest()
