"""A machine for the roles to change: a container with systemd as process 1, reached over ssh."""

import json
import shlex
import subprocess
import tempfile
from pathlib import Path

from .host_images import LARGE, host_tree
from .machine import sh, wait_for

NAME = "builder"
ENGINE_URL = "unix:///run/docker.sock"  # Inside the container.

# What systemd and an engine need. --privileged asks for every capability, and fails where root lacks one.
# The kernel is this machine's, so /proc/sys stays read-only: systemd and dockerd would each change its limits.
_CONTAINER = [
    *(f"--cap-add={name}" for name in ("SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH")),
    *(f"--security-opt={name}=unconfined" for name in ("seccomp", "apparmor")),
    *("--cgroupns=private", "--network=none", "--hostname=localhost", "--env=container=docker"),
    *("--tmpfs=/run:exec", "--volume=/var/lib/docker", "--memory=2g", "--pids-limit=2048"),
]
# Runs in the engine's own mount namespace. What a host writes to these directories stays in memory.
_OVERLAY = """
layers=$1 tree=$2
shift 2
mkdir "$layers"
mount -t tmpfs tmpfs "$layers"
cd "$tree"
for name; do
    top=$layers/$name
    mkdir -p -m 755 "$top/upper" "$top/work" "$top/merged"
    mount -t overlay -o "lowerdir=$name,upperdir=$top/upper,workdir=$top/work" overlay "$top/merged"
done
"""
_BOOT = """
mount --bind /proc/sys/net /proc/sys/net  # These belong to the container's own network.
mount -o remount,bind,rw /proc/sys/net
for place in $(findmnt --list --noheadings --types cgroup,cgroup2 --output target); do
    mount -o remount,bind,rw "$place"
done
exec /lib/systemd/systemd
"""


class SystemdHost:
    """`inventory` is a file that names it, with the user deploy, who may use sudo.

    An equipped host has a running engine with the image busybox:local. A bare one has no engine.
    """

    def __init__(self, engine, *, equipped):
        self._engine = engine
        self._docker = ["docker", "--host", engine.url]
        self._equipped = equipped
        self._id = None
        self._scratch = tempfile.TemporaryDirectory(prefix="sbx-", dir="/tmp")  # Socket paths must be short.
        self._layers = Path(self._scratch.name, "layers")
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
        self._scratch.cleanup()  # Removing a mount point detaches it in the engine's namespace too.

    def _boot(self):
        tree = host_tree(equipped=self._equipped)
        image = sh(*self._docker, "import", tree / "rest.tar").strip()
        sh(*self._engine.inside("sh", "-ec", _OVERLAY, "sh", self._layers, tree, *LARGE))
        mounts = [f"--volume={self._layers}/{name}/merged:/{name}" for name in LARGE]
        self._id = sh(*self._docker, "create", *_CONTAINER, *mounts, image, "sh", "-ec", _BOOT).strip()
        sh(*self._docker, "start", self._id)
        wait_for(lambda: self.run("systemctl is-system-running").stdout.strip() in ("running", "degraded"), "systemd")
        if self._equipped:
            self.sh("tar --create --directory /srv/busybox . | docker import - busybox:local")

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

    def volume(self, name, *, prefix="buildhost.sandbox", expires="2001-01-01T00:00:00Z", more=""):
        """Makes a sandbox that is only a volume."""
        marks = f"--label {prefix}=1 --label {prefix}.id={name} --label {prefix}.expires={expires}"
        self.sh(f"docker volume create {marks} {more} {name}")

    def objects(self):
        """The names of all containers and volumes on its engine."""
        return sorted(self.sh("docker ps --all --format '{{.Names}}'; docker volume ls --quiet").split())

    def clear(self):
        self.sh("docker ps --all --quiet | xargs -r docker rm -f; docker volume ls --quiet | xargs -r docker volume rm")
