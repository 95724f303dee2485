"""The images of the proxy and of the engine inside, made once by the role's own program and kept in the cache."""

import runpy
import tempfile
from pathlib import Path

from .host_images import digest
from .machine import ROOT, cached

_PROGRAM = ROOT / "roles/sandbox_host/files/helper_image.py"


def _packed(path, kind, packages_in):
    with cached(f"{kind}-image-{digest(path.read_text())}.tar") as archive:
        if not archive.exists():
            print(f"Making the {kind} image.", flush=True)
            with tempfile.TemporaryDirectory(prefix="sbx-") as directory:
                packages_in(runpy.run_path(str(path)), Path(directory)).pack(archive.with_suffix(".part"))
            archive.with_suffix(".part").rename(archive)
    return archive


def helper_archive(kind):
    """`kind` is proxy or docker."""
    return _packed(_PROGRAM, kind, lambda program, directory: program["Packages"](directory, program["RECIPES"][kind]))


def _import(client, archive, kind, labels=()):
    with open(archive, "rb") as file:
        name, changes = f"localhost/buildhost-sandbox-{kind}:latest", [f"LABEL {each}" for each in labels]
        client.import_image_from_data(file, repository=name, changes=changes)


def import_helper(client, kind):
    _import(client, helper_archive(kind), kind, runpy.run_path(str(_PROGRAM))["RECIPES"][kind].labels)


def import_released_proxy(client, collection):
    path = collection / "roles/sandbox_host/files/proxy_image.py"
    _import(client, _packed(path, "proxy", lambda program, directory: program["Packages"](directory)), "proxy")
