# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Builds one of our images from the host's package sources: helper_image.py DOCKER_HOST proxy|docker.

It prints JSON. Nothing is installed on the host, and apt's own lists are left alone.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import docker

DEADLINE = 1200
# The packages bring much that only their installation and git's optional commands need, and Docker's client.
UNUSED = re.compile(
    r"usr/share/(doc|man|info|locale|perl|gitweb)|usr/bin/(perl|scalar|git-shell|ssh-|scp|sftp|ctr$|docker$)"
    r"|usr/bin/containerd-(shim$|shim-runc-v1|stress)"
    r"|usr/lib/([^/]+/(perl|libperl|gconv|libdb-)|openssh|git-core/(scalar|git-(daemon|shell|imap|http-|sh-i18n--)))"
)


def finish_proxy(root: Path) -> None:
    (root / "opt/sandbox-tools").mkdir(parents=True)
    (root / "usr/bin/busybox").rename(root / "opt/sandbox-tools/busybox")


def finish_docker(root: Path) -> None:
    for name in ("iptables", "iptables-restore", "iptables-save", "ip6tables"):
        (root / "usr/sbin" / name).symlink_to("xtables-nft-multi")
    for name in ("etc/docker", "run", "var/lib/docker"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "var/run").symlink_to("/run")
    for name in ("hosts", "resolv.conf"):  # Others are mounted over these.
        (root / "etc" / name).touch()


class Recipe(NamedTuple):
    packages: list[str]
    finish: Callable[[Path], None]
    labels: tuple[str, ...] = ()


COMMON = ["haproxy", "socat", "dnsmasq-base", "ca-certificates", "dash", "coreutils", "git", "sed", "grep"]
RECIPES = {
    # The same image clones a job's repository, and its BusyBox runs our scripts beside an image that is not trusted.
    "proxy": Recipe(
        [*COMMON, "openssl", "git-lfs", "openssh-client", "findutils", "busybox-static"],
        finish_proxy,
        ("buildhost.sandbox.proxy.tools=1",),
    ),
    "docker": Recipe(
        [*COMMON, "docker.io", "docker-registry", "iptables", "iproute2", "util-linux", "mount", "tini", "jq", "pigz"],
        finish_docker,
    ),
}


def run(*argv: str) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, check=False, stdin=subprocess.DEVNULL)
    if done.returncode:
        sys.exit(f"{argv[0]} failed: {done.stderr.strip()[-2000:]}")
    return done.stdout


class Packages:
    """The newest versions of a recipe's packages and their dependencies, resolved as if nothing were installed."""

    def __init__(self, directory: Path, recipe: Recipe) -> None:
        self.recipe = recipe
        self.directory = directory
        for name in ("lists/partial", "cache/archives/partial"):
            (directory / name).mkdir(parents=True)
        (directory / "status").touch()
        places = {
            "State::lists": "lists",
            "State::status": "status",
            "State::extended_states": "marks",
            "Cache": "cache",
        }
        self.apt = ["apt-get", "--quiet", "--yes", "-oDebug::NoLocking=1", "-oAcquire::Languages=none"]
        self.apt += [f"-oDir::{key}={directory / name}" for key, name in places.items()]
        run(*self.apt, "--error-on=any", "update")
        listed = run(*self.apt, "--no-install-recommends", "--print-uris", "install", *self.recipe.packages)
        files = sorted(line.split()[1] for line in listed.splitlines() if line.startswith("'"))
        self.digest = hashlib.sha256(" ".join(files).encode()).hexdigest()

    def pack(self, archive: Path) -> None:
        root = self.directory / "root"
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        (root / "tmp").mkdir()
        (root / "tmp").chmod(0o1777)  # After a restart, a tmpfs takes the mode of its mount point.
        run(*self.apt, "--no-install-recommends", "--download-only", "install", *self.recipe.packages)
        unpack = 'dpkg-deb --fsys-tarfile "$1" | tar --extract --keep-directory-symlink --directory "$2"'
        for package in (self.directory / "cache/archives").glob("*.deb"):
            run("sh", "-c", unpack, "sh", str(package), str(root))
        # The packages' install scripts would make these links and this bundle, but none is run.
        for link, target in (("usr/bin/socat", "socat1"), ("usr/bin/sh", "dash")):
            with suppress(FileExistsError):
                (root / link).symlink_to(target)
        self.recipe.finish(root)
        authorities = sorted((root / "usr/share/ca-certificates/mozilla").glob("*.crt"))
        (root / "etc/ssl/certs/ca-certificates.crt").write_bytes(b"\n".join(each.read_bytes() for each in authorities))
        with tarfile.open(archive, "w") as tar:
            for top in root.iterdir():
                tar.add(top, top.name, filter=lambda member: None if UNUSED.match(member.name) else member)


def main(docker_host: str, kind: str) -> None:
    name, label = f"localhost/buildhost-sandbox-{kind}:latest", f"buildhost.sandbox.{kind}.packages"
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"The image {name} was not built within {DEADLINE} s."))
    signal.alarm(DEADLINE)
    os.umask(0o022)
    if docker_host.startswith(("/", "~")):
        docker_host = f"unix://{os.path.expanduser(docker_host)}"

    def digest_on_engine() -> str | None:
        with suppress(docker.errors.NotFound):
            return str((client.inspect_image(name)["Config"].get("Labels") or {}).get(label))
        return None

    try:
        tls = docker.utils.kwargs_from_env().get("tls", False) if docker_host.startswith("tcp://") else False
        client = docker.APIClient(docker_host, version="auto", timeout=DEADLINE, tls=tls)
        client.trust_env = False
        with tempfile.TemporaryDirectory(prefix=f"sandbox-{kind}.", dir="/var/tmp") as directory:
            packages, archive = Packages(Path(directory), RECIPES[kind]), Path(directory, "image.tar")
            changed = digest_on_engine() != packages.digest
            if changed:
                packages.pack(archive)
                outdated = client.images(name, quiet=True, filters={"label": label})
                with open(archive, "rb") as file:
                    changes = [f"LABEL {each}" for each in (f"{label}={packages.digest}", *packages.recipe.labels)]
                    reply = client.import_image_from_data(file, name, changes=changes)
                if digest_on_engine() != packages.digest:
                    sys.exit(f"The engine did not import {name}: {reply}")
                for image in outdated:
                    with suppress(docker.errors.APIError):  # A sandbox may still be using it.
                        if not client.inspect_image(image)["RepoTags"]:
                            client.remove_image(image)
    except (docker.errors.DockerException, OSError) as error:
        sys.exit(f"Could not build {name}: {error}")
    print(json.dumps({"changed": changed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
