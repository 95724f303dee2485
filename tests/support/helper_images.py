"""The images of the proxy and of the engine inside, made once by the role's own program and kept in the cache."""

import os
import runpy
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

from .host_images import digest
from .machine import ROOT, cached, sh

_PROGRAM = ROOT / "roles/sandbox_host/files/helper_image.py"


def _packed(path, kind, packages_in, suite=None):
    with cached(f"{kind}-image-{digest(path.read_text() + (suite or ''))}.tar") as archive:
        if not archive.exists():
            print(f"Making the {kind} image" + (f" from Debian's {suite}." if suite else "."), flush=True)
            with tempfile.TemporaryDirectory(prefix="sbx-") as directory, _package_source(Path(directory), suite):
                packages_in(runpy.run_path(str(path)), Path(directory)).pack(archive.with_suffix(".part"))
            archive.with_suffix(".part").rename(archive)
    return archive


def _package_source(directory, suite):
    """Returns a context in which apt reads that suite from this machine's mirror."""
    if not suite:
        return nullcontext()
    mirror = sh("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split()[0]
    (directory / "sources.list").write_text(f"deb {mirror} {suite} main\n")
    (directory / "apt.conf").write_text(f'Dir::Etc {{ SourceList "{directory}/sources.list"; SourceParts "-"; }};\n')
    return patch.dict(os.environ, APT_CONFIG=str(directory / "apt.conf"))


def helper_archive(kind, suite=None):
    """`kind` is proxy or docker. With `suite`, it is the image that a host with that Debian would build."""
    return _packed(_PROGRAM, kind, lambda program, place: program["Packages"](place, program["RECIPES"][kind]), suite)


def _import(client, archive, name, labels=()):
    with open(archive, "rb") as file:
        client.import_image_from_data(file, repository=name, changes=[f"LABEL {each}" for each in labels])
    return name


def import_helper(client, kind, suite=None, tag="latest"):
    labels = runpy.run_path(str(_PROGRAM))["RECIPES"][kind].labels
    return _import(client, helper_archive(kind, suite), f"localhost/buildhost-sandbox-{kind}:{tag}", labels)


def import_released_proxy(client, collection):
    path = collection / "roles/sandbox_host/files/proxy_image.py"
    archive = _packed(path, "proxy", lambda program, place: program["Packages"](place))
    _import(client, archive, "localhost/buildhost-sandbox-proxy:latest")
