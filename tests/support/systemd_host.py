"""A machine for the roles to change: a container with systemd as process 1, reached over ssh."""

import hashlib
import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from .images import debian_archive
from .machine import cached, sh, wait_for

NAME = "builder"
ENGINE_URL = "unix:///run/docker.sock"  # Inside the container.

# The container has no network, so what the roles install waits in a repository inside the image.
_RECIPE = """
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
mkdir /srv/debs
cd /srv/debs
for deb in /var/cache/apt/archives/*.deb; do
    file=$(dpkg-deb --field "$deb" Package).deb
    mv "$deb" "$file"
    dpkg-deb --field "$file"
    printf 'Filename: ./%s\\nSize: %s\\nSHA256: %.64s\\n\\n' "$file" "$(stat -c %s "$file")" "$(sha256sum "$file")"
done > Packages
echo 'deb [trusted=yes] file:/srv/debs ./' > /etc/apt/sources.list
rm -r /usr/sbin/policy-rc.d /var/lib/apt/lists/* /var/cache/apt/*.bin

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
echo '{"bridge": "none", "iptables": false, "exec-opts": ["native.cgroupdriver=cgroupfs"]}' > /etc/docker/daemon.json
"""

# What systemd and an engine need. --privileged asks for every capability, and fails where root lacks one.
_CONTAINER = [
    *(f"--cap-add={name}" for name in ("SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH")),
    *(f"--security-opt={name}=unconfined" for name in ("seccomp", "apparmor", "systempaths")),
    *("--cgroupns=private", "--network=none", "--hostname=localhost", "--env=container=docker"),
    *("--tmpfs=/run:exec", "--volume=/var/lib/docker"),
]
_BOOT = """
for place in $(findmnt --list --noheadings --types cgroup,cgroup2 --output target); do
    mount -o remount,bind,rw "$place"
done
exec /lib/systemd/systemd
"""


def host_archive():
    with cached(f"systemd-{hashlib.sha256(_RECIPE.encode()).hexdigest()[:8]}.tar") as archive:
        if not archive.exists():
            with tempfile.TemporaryDirectory(prefix="sbx-") as root:
                sh("tar", "--extract", "--file", debian_archive(), "--directory", root)
                Path(root, "etc/resolv.conf").write_text(Path("/etc/resolv.conf").read_text())
                Path(root, "etc/hosts").write_text(Path("/etc/hosts").read_text())
                sh("mknod", "--mode=666", f"{root}/dev/null", "c", "1", "3")
                unshare = ("unshare", "--mount", "--pid", "--fork", "--kill-child", f"--root={root}")
                inherited = {key: value for key, value in os.environ.items() if key.lower().endswith("_proxy")}
                sh(*unshare, "sh", "-c", _RECIPE, env={**inherited, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
                sh("tar", "--create", "--file", f"{archive}.part", "--directory", root, "--exclude=./dev/*", ".")
            os.rename(f"{archive}.part", archive)
    return archive


def import_host(engine):
    sh("docker", "--host", engine.url, "import", host_archive(), "sandbox-test-host:local")
    return "sandbox-test-host:local"


class SystemdHost:
    """`inventory` is a file that names it, with the user deploy, who may use sudo."""

    def __init__(self, engine, image):
        self._docker = ["docker", "--host", engine.url]
        self._image = image
        self._id = None
        self._scratch = tempfile.TemporaryDirectory(prefix="sbx-", dir="/tmp")  # Socket paths must be short.
        self.inventory = Path(self._scratch.name, "inventory.json")

    def __enter__(self):
        try:
            self._boot()
            self._let_ssh_in(Path(self._scratch.name))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._id:  # ssh's master connection ends with its proxy command.
            sh(*self._docker, "rm", "--force", "--volumes", self._id)
        self._scratch.cleanup()

    def _boot(self):
        self._id = sh(*self._docker, "create", *_CONTAINER, self._image, "sh", "-ec", _BOOT).strip()
        sh(*self._docker, "start", self._id)
        wait_for(lambda: self.run("systemctl is-system-running").stdout.strip() in ("running", "degraded"), "systemd")

    def _let_ssh_in(self, scratch):
        sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", scratch / "key")
        host_key = self.sh(
            "mkdir -p /run/sshd ~deploy/.ssh; cat > ~deploy/.ssh/authorized_keys; cat /etc/ssh/*ed25519_key.pub",
            input=(scratch / "key.pub").read_text(),
        )
        (scratch / "known_hosts").write_text(f"{NAME} {host_key}")
        (scratch / "config").write_text(
            f"ProxyCommand {shlex.join(self._docker)} exec --interactive {self._id} /usr/sbin/sshd -i\n"
            f"User deploy\nIdentityFile {scratch}/key\nIdentitiesOnly yes\nUserKnownHostsFile {scratch}/known_hosts\n"
            f"ControlMaster auto\nControlPersist 60\nControlPath {scratch}/control\n"
        )
        variables = {
            "ansible_host": NAME,
            "ansible_ssh_args": f"-F {scratch}/config",
            "ansible_pipelining": True,
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_remote_tmp": "~/.ansible/tmp",
            **{f"sandbox_{part}_docker_host": ENGINE_URL for part in ("host", "build", "reaper", "prune")},
        }
        self.inventory.write_text(json.dumps({"build_hosts": {"hosts": {NAME: None}, "vars": variables}}))

    def _exec(self, script):
        return [
            *self._docker,
            "exec",
            "--interactive",
            f"--env=DOCKER_HOST={ENGINE_URL}",
            self._id,
            "sh",
            "-ec",
            script,
        ]

    def run(self, script):
        return subprocess.run(self._exec(script), input="", capture_output=True, text=True, check=False)

    def sh(self, script, input=""):
        """Runs a script as root, which has to succeed."""
        return sh(*self._exec(script), input=input)

    def equip(self):
        """Installs the engine, without the roles, and the image busybox:local."""
        self.sh("""
            apt-get update
            DEBIAN_FRONTEND=noninteractive apt-get install --yes docker.io python3-docker busybox-static
            systemctl start docker
            usermod --append --groups docker deploy
            mkdir -p /run/image/bin
            cp /bin/busybox /run/image/bin
            for name in $(busybox --list | grep -vx busybox); do ln -s busybox "/run/image/bin/$name"; done
            tar --create --directory /run/image . | docker import - busybox:local
        """)
        # A login gets its groups when it begins.
        subprocess.run(["ssh", "-F", self.inventory.with_name("config"), "-O", "exit", NAME], capture_output=True)

    def volume(self, name, *, prefix="buildhost.sandbox", expires="2001-01-01T00:00:00Z", more=""):
        """Makes a sandbox that is only a volume."""
        marks = f"--label {prefix}=1 --label {prefix}.id={name} --label {prefix}.expires={expires}"
        self.sh(f"docker volume create {marks} {more} {name}")

    def objects(self):
        """The names of all containers and volumes on its engine."""
        return sorted(self.sh("docker ps --all --format '{{.Names}}'; docker volume ls --quiet").split())

    def clear(self):
        self.sh("docker ps --all --quiet | xargs -r docker rm -f; docker volume ls --quiet | xargs -r docker volume rm")
