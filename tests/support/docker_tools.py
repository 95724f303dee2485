"""The real tools that jobs use with the engine inside: Docker's client with buildx and compose, Testcontainers, act."""

import shutil
import sys
import tempfile

from .current_engines import docker28
from .host_images import digest
from .images import import_archive, static_busybox
from .machine import Missing, cached, sh

_TESTCONTAINERS = "testcontainers==4.13.2"
_ACT = "act=0.2"
# Like the official image, it has BusyBox for everything but Docker's own programs.
_CLIENT = r"""
set -e
tree=$1 sid=$2 busybox=$3
mkdir -p $tree/usr/bin $tree/etc; install -d -m 1777 $tree/tmp
ln -s usr/bin usr/lib usr/lib64 $tree
cd $sid
programs="usr/bin/docker usr/libexec/docker/cli-plugins/docker-buildx usr/libexec/docker/cli-plugins/docker-compose"
cp --dereference --parents $programs usr/lib64/ld-linux-* usr/lib/*/libc.so.6 usr/lib/*/libresolv.so.2 $tree
cp $busybox $tree/usr/bin/busybox
for name in $($busybox --list | grep -vx busybox); do ln -s busybox $tree/usr/bin/$name; done
echo root:x:0:0::/root:/bin/sh > $tree/etc/passwd; echo root:x:0: > $tree/etc/group; mkdir $tree/root
"""


def files():
    """A directory with client.tar, the program act, and the Python packages under python/."""
    with cached(f"docker-tools-{digest(_CLIENT + _TESTCONTAINERS + _ACT)}") as place:
        if not place.exists():
            if not shutil.which("micromamba"):
                raise Missing("act comes from conda-forge: put micromamba on the PATH.")
            print("Fetching Docker's client, Testcontainers and act.", flush=True)
            part = place.with_suffix(".part")
            shutil.rmtree(part, ignore_errors=True)
            part.mkdir()
            with tempfile.TemporaryDirectory(prefix="sbx-") as work:
                sh("sh", "-c", _CLIENT, "sh", f"{work}/client", docker28(), static_busybox())
                sh("tar", "--create", "--file", part / "client.tar", "--directory", f"{work}/client", ".")
                create = "create", "--yes", "--prefix", f"{work}/act", "--override-channels", "-c", "conda-forge"
                sh("micromamba", *create, _ACT)
                shutil.copy(f"{work}/act/bin/act", part)
            for_bookworm = "--python-version=3.11", "--only-binary=:all:", "--no-compile"
            sh(sys.executable, "-m", "pip", "install", *for_bookworm, "--target", part / "python", _TESTCONTAINERS)
            part.rename(place)
    return place


def import_client(client):
    with open(files() / "client.tar", "rb") as archive:
        return import_archive(client, "sandbox-test-docker", archive, ["ENV PATH=/usr/bin"])
