"""The file systems that a SystemdHost boots from, made once and kept in the cache."""

import hashlib
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from .images import debian_archive
from .machine import cached, sh

LARGE = ["usr", "srv"]  # An import is slow, so a host mounts these instead.

# Makes the packages that have been downloaded the only package source.
_LOCAL_SOURCE = """\
mkdir /srv/debs
cd /srv/debs
for deb in /var/cache/apt/archives/*.deb; do
    file=$(dpkg-deb --field "$deb" Package).deb
    mv "$deb" "$file"
    dpkg-deb --field "$file"
    printf 'Filename: ./%s\\nSize: %s\\nSHA256: %.64s\\n\\n' "$file" "$(stat -c %s "$file")" "$(sha256sum "$file")"
done > Packages
echo 'deb [trusted=yes] file:/srv/debs ./' > /etc/apt/sources.list
"""

# The container has no network, so what the roles install waits in a repository inside the image.
_BARE = f"""
set -e
export DEBIAN_FRONTEND=noninteractive
echo 'APT::Install-Recommends "false";' > /etc/apt/apt.conf.d/lean
echo force-unsafe-io > /etc/dpkg/dpkg.cfg.d/quick
printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
apt-get update
apt-get install --yes systemd dbus openssh-server sudo
apt-get clean
apt-get install --yes --download-only docker.io python3-docker busybox-static python3-apt
{_LOCAL_SOURCE}rm -r /usr/sbin/policy-rc.d /var/lib/apt/lists/* /var/cache/apt/*.bin

useradd --create-home --password '*' deploy
echo 'deploy ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/deploy
echo 'Defaults !fqdn' >> /etc/sudoers.d/deploy
echo 'UsePAM no' > /etc/ssh/sshd_config.d/quick.conf
systemctl disable ssh.service

# The container shares this machine's kernel, and has the right to set it up. Nothing in it may try.
systemctl mask getty.target console-getty.service systemd-logind.service systemd-sysctl.service \\
    systemd-binfmt.service proc-sys-fs-binfmt_misc.automount systemd-modules-load.service modprobe@.service \\
    systemd-remount-fs.service systemd-random-seed.service systemd-pstore.service systemd-journald-audit.socket \\
    fstrim.timer e2scrub_all.timer e2scrub_reap.service apt-daily.timer apt-daily-upgrade.timer
printf 'ReadKMsg=no\\nAudit=\\n' >> /etc/systemd/journald.conf
mkdir /etc/docker
echo '{{"bridge": "none", "iptables": false, "exec-opts": ["native.cgroupdriver=cgroupfs"]}}' > /etc/docker/daemon.json
"""

# Installs the engine without the roles. It drops what no test needs.
_EQUIPPED = """
set -e
export DEBIAN_FRONTEND=noninteractive
printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
apt-get update
apt-get install --yes docker.io python3-docker busybox-static
apt-get purge --yes git git-man perl 'libperl5*' 'perl-modules-5*' python3-pip python3-pytest
usermod --append --groups docker deploy
mkdir -p /srv/busybox/bin
cp /bin/busybox /srv/busybox/bin
for name in $(busybox --list | grep -vx busybox); do ln -s busybox "/srv/busybox/bin/$name"; done
rm -rf /usr/sbin/policy-rc.d /srv/debs /usr/share/doc /usr/share/man /usr/share/locale /usr/bin/ctr
"""

# The apt module installs python3-apt by itself.
_APT = f"""
set -e
apt-get update -o Acquire::Languages=none
apt-get install --yes --download-only --no-install-recommends hello python3-apt
{_LOCAL_SOURCE}rm -r /var/lib/apt/lists/* /var/cache/apt/*.bin /usr/share/locale/*
: > /etc/resolv.conf
: > /etc/hosts
"""


def apt_archive():
    """A sandbox's image: Debian with Python, which can install the package hello with no network."""
    return _derive(debian_archive(), _APT, f"apt-{digest(_APT)}.tar", "a sandbox with a package source")


def bare_archive():
    """Debian with systemd, sshd and sudo."""
    return _derive(debian_archive(), _BARE, f"systemd-{digest(_BARE)}.tar", "a host with systemd")


def equipped_archive():
    """The same with Docker and its SDK, and in /srv/busybox the files of an image."""
    return _derive(bare_archive(), _EQUIPPED, f"equipped-{digest(_BARE + _EQUIPPED)}.tar", "a host with Docker")


def host_tree(*, equipped):
    """A directory with an archive's LARGE directories unpacked, and all else in rest.tar. No host changes it."""
    archive = equipped_archive() if equipped else bare_archive()
    with cached(archive.stem) as tree:
        if not (tree / "rest.tar").exists():
            shutil.rmtree(tree, ignore_errors=True)
            tree.mkdir()
            sh("tar", "--extract", "--file", archive, "--directory", tree)
            left_out = (f"--exclude=./{name}/*" for name in LARGE)
            sh("tar", "--create", "--file", f"{tree}.part", "--directory", tree, *left_out, ".")
            os.rename(f"{tree}.part", tree / "rest.tar")
    return tree


def digest(recipe):
    return hashlib.sha256(recipe.encode()).hexdigest()[:8]


@contextmanager
def changed_tree(base, recipe):
    """Yields the archive `base` as a temporary directory, after the script `recipe` has run with it as the root."""
    with tempfile.TemporaryDirectory(prefix="sbx-") as root:
        sh("tar", "--extract", "--file", base, "--directory", root)
        Path(root, "etc/resolv.conf").write_text(Path("/etc/resolv.conf").read_text())
        Path(root, "etc/hosts").write_text(Path("/etc/hosts").read_text())
        sh("mknod", "--mode=666", f"{root}/dev/null", "c", "1", "3")
        unshare = ("unshare", "--mount", "--pid", "--fork", "--kill-child", f"--root={root}")
        inherited = {key: value for key, value in os.environ.items() if key.lower().endswith("_proxy")}
        sh(*unshare, "sh", "-c", recipe, env={**inherited, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
        yield Path(root)


def _derive(base, recipe, name, what):
    with cached(name) as archive:
        if not archive.exists():
            print(f"Making the image of {what}, for the roles' tests.", flush=True)
            with changed_tree(base, recipe) as root:
                sh("tar", "--create", "--file", f"{archive}.part", "--directory", root, "--exclude=./dev/*", ".")
            os.rename(f"{archive}.part", archive)
    return archive
