"""Installs into the cache the engines that are newer than this machine's Debian has."""

import shutil
import sys

from .machine import Missing, cached, install, sh


def docker28():
    """Returns a tree whose /usr is that of Debian's sid, with its docker.io, the client, buildx and compose."""
    return _once("docker28", "Fetching Docker from Debian's sid with debootstrap.", _unpack_sid)


def podman5():
    """Returns a conda prefix that has Podman 5.8, with its own conmon, runc and netavark."""
    return _once("podman5", "Installing Podman 5.8 from conda-forge with micromamba.", _create_conda_prefix)


def _once(name, announcement, fill):
    # A conda prefix cannot be renamed into place, so a marker tells a whole tree from an interrupted one.
    with cached(name) as tree:
        if not (tree / "complete").exists():
            print(announcement, flush=True)
            shutil.rmtree(tree, ignore_errors=True)
            fill(tree)
            (tree / "complete").touch()
    return tree


def _unpack_sid(tree):
    """Only the programs are used, so the packages are unpacked and never configured."""
    packages = "docker.io,docker-cli,docker-buildx,docker-compose"
    sh("debootstrap", "--download-only", "--variant=minbase", f"--include={packages}", "sid", tree)
    for package in tree.glob("var/cache/apt/archives/*.deb"):
        sh("dpkg-deb", "--extract", package, tree)
    shutil.rmtree(tree / "var")
    for program in ("iptables", "ip6tables"):
        (tree / "usr/sbin" / program).symlink_to(f"{program}-nft")


def _create_conda_prefix(tree):
    if not shutil.which("micromamba"):
        raise Missing("Podman 5 comes from conda-forge: put micromamba on the PATH.")
    packages = ["podman=5.8", "aardvark-dns"]  # Without the second, no container can leave a network.
    sh("micromamba", "create", "--yes", "--prefix", tree, "--override-channels", "-c", "conda-forge", *packages)


if __name__ == "__main__":
    (kind,) = sys.argv[1:]
    try:
        install(kind)
        {"docker28": docker28, "podman5": podman5}[kind]()
    except Missing as missing:
        sys.exit(str(missing))
