"""Real engines: a private one for root, or the one that another user already has."""

import json
import os
import shutil
import signal
import socket
import tempfile
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import docker

from . import current_engines
from .certificates import make_certificates
from .machine import IS_ROOT, Missing, children, sh, undisturbed, wait_for
from .namespaces import Namespaces

RESOLVER = "203.0.113.53"  # For containers. Only tests/support/outside.py ever answers there.
_ISOLATE = """
    ip link set lo up
    mount -t tmpfs tmpfs /run
    target=$(readlink -m /etc/resolv.conf)
    case $target in /run/*) install -D /dev/null "$target";; esac
    mount --bind {directory}/resolv.conf /etc/resolv.conf
"""


class Engine:
    """`socket` is always there for the tests' own looks. `options` tell a module how to connect."""

    podman = False

    def __init__(self, path):
        self.socket = str(path)
        self.url = f"unix://{path}"
        self.options = {"docker_host": self.url}

    def client(self, timeout=60):
        return docker.APIClient(self.url, version="auto", timeout=timeout)

    def answers(self):
        try:
            with self.client(timeout=5) as client:
                return client.ping()
        except (OSError, docker.errors.DockerException):
            return False


class PrivateEngine(Engine):
    """A daemon with its own network, mounts and process ids. Nothing of it can outlive this process."""

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="sbx-", dir="/tmp"))  # Socket paths must be short.
        super().__init__(self.directory / "engine.sock")
        self._namespaces = self._daemon = None

    def __enter__(self):
        try:
            self.use_resolver(RESOLVER)
            self._namespaces = Namespaces(_ISOLATE.format(directory=self.directory), "--net")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with undisturbed():
            if self._namespaces:
                self._namespaces.close()
            shutil.rmtree(self.directory)
            cgroups = Path("/sys/fs/cgroup")
            for top in [cgroups / self.directory.name, *cgroups.glob(f"*/{self.directory.name}")]:
                for group, _, _ in os.walk(top, topdown=False):
                    with suppress(OSError):
                        os.rmdir(group)

    def use_resolver(self, address):
        """Writes the /etc/resolv.conf that only this engine sees. Containers that start later get their DNS from it."""
        (self.directory / "resolv.conf").write_text(f"nameserver {address}\n")

    @contextmanager
    def before_runc(self, script):
        """Runs shell lines before every call of the runtime, with its arguments. They can exit in its place.

        It yields the options with which a sandbox gets that runtime.
        """
        hook = self.directory / "before-runc"
        hook.write_text(script)
        try:
            yield {} if self.podman else {"runtime": "hooked"}
        finally:
            hook.write_text("")

    def _hooked_runc(self, runc):
        (self.directory / "before-runc").touch()
        wrapper = self.directory / "runc"
        wrapper.write_text(f'#!/bin/sh\n. {self.directory}/before-runc\nexec "{runc}" "$@"\n')
        wrapper.chmod(0o755)
        return str(wrapper)

    def inside(self, *argv):
        return self._namespaces.inside(*argv)

    def spawn(self, *argv, **options):
        """Runs a server beside the engine, until the engine ends."""
        return self._namespaces.spawn(*argv, **options)

    def start(self):
        argv, options = self._command()
        self._daemon = self.spawn(*argv, log=self.directory / "log", **options)
        wait_for(lambda: self._daemon.poll() is not None or self.answers(), "the engine to answer")
        assert self._daemon.poll() is None, (self.directory / "log").read_text()[-3000:]
        (self.pid,) = children(self._daemon.pid)

    def end(self, number=signal.SIGKILL):
        os.kill(self.pid, number)
        self._daemon.wait(60)

    @contextmanager
    def dead(self):
        self.end()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)
            wait_for(lambda: self._daemon.send_signal(signal.SIGCONT) or self.answers(), "the engine to thaw")


class Docker(PrivateEngine):
    def _dockerd(self):
        return ["dockerd"]

    def _runsc(self):
        return shutil.which("runsc")

    def trust_registry(self, address, authority):
        """The directory is mounted where only this daemon sees it."""
        script = 'mount -t tmpfs tmpfs /etc/docker && install -D "$1" "/etc/docker/certs.d/$0/ca.crt"'
        sh("nsenter", "--target", self.pid, "--mount", "sh", "-c", script, address, authority)

    def _command(self, **more):
        hooked = {"path": self._hooked_runc("runc")}
        config = {
            "data-root": f"{self.directory}/data",
            "exec-root": "/run/docker",
            "pidfile": "/run/docker.pid",
            "deprecated-key-path": "/run/docker-key.json",
            "cgroup-parent": f"/{self.directory.name}",
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "hosts": [self.url],
            "shutdown-timeout": 1,
            "runtimes": {"hooked": hooked, "runsc-in-name-only": hooked},
            **more,
        }
        if not sh(*self._dockerd(), "--version").startswith("Docker version 20."):
            del config["deprecated-key-path"]
        if runsc := self._runsc():
            config["runtimes"]["runsc"] = {"path": runsc, "runtimeArgs": ["--network=none"]}
        (self.directory / "daemon.json").write_text(json.dumps(config))
        # On a busy machine dockerd may take containerd for hung, which then dumps its stacks into TMPDIR.
        return [
            "env",
            f"TMPDIR={self.directory}",
            *self._dockerd(),
            "--config-file",
            self.directory / "daemon.json",
        ], {}


class RemappedDocker(Docker):
    """With userns-remap. It has subordinate ids of its own, so this machine's files stay as they are."""

    def _command(self):
        self.directory.chmod(0o711)
        (self.directory / "ids").write_text("nobody:231072:65536\nnogroup:231072:65536\n")
        argv, options = super()._command(**{"userns-remap": "nobody:nogroup"})
        script = 'mount --bind "$0" /etc/subuid && mount --bind "$0" /etc/subgid && exec "$@"'
        return ["unshare", "--mount", "sh", "-c", script, self.directory / "ids", *argv], options


class Docker28(Docker):
    """Only the daemon sees the /usr of sid. Every other path is this machine's, so volumes can be read from here."""

    def _dockerd(self):
        script = 'mount --bind "$0" /usr && PATH=/usr/sbin:/usr/bin exec dockerd "$@"'
        return ["unshare", "--mount", "sh", "-c", script, current_engines.docker28() / "usr"]

    def _runsc(self):
        runsc = super()._runsc()
        return runsc and shutil.copy(runsc, self.directory)  # The original is hidden with this machine's /usr.


class Docker28WithContainerdStore(Docker28):
    def _command(self):
        return super()._command(features={"containerd-snapshotter": True})


class RemappedDocker28(RemappedDocker, Docker28):
    pass


class DockerOverTls(Docker):
    """The daemon is handed a listener on this machine's loopback, since its own is out of reach."""

    def __init__(self):
        super().__init__()
        self.certificates = make_certificates(self.directory / "certs")
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._address = self._listener.getsockname()
        self.options = {
            "docker_host": f"tcp://127.0.0.1:{self._address[1]}",
            "validate_certs": True,
            "ca_path": f"{self.certificates}/ca.pem",
            "client_cert": f"{self.certificates}/cert.pem",
            "client_key": f"{self.certificates}/key.pem",
        }

    def start(self):
        if self._daemon:
            self._listener = socket.create_server(self._address)
        with self._listener:  # Only the daemon keeps it, so a dead one refuses connections.
            super().start()

    def _command(self):
        files = {"tlscacert": "ca.pem", "tlscert": "server.pem", "tlskey": "server-key.pem"}
        paths = {key: str(self.certificates / name) for key, name in files.items()}
        argv, _ = super()._command(hosts=[self.url, "fd://"], tlsverify=True, **paths)
        activate = 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&0 </dev/null'
        return ["sh", "-c", activate, "sh", *argv], {"stdin": self._listener}


class Podman(PrivateEngine):
    podman = True

    def _program(self, name):
        return shutil.which(name)

    def _helpers(self):
        """Lines for the [engine] table of containers.conf."""
        return ""

    def _command(self):
        here = self.directory
        runc = self._hooked_runc(self._program("runc"))
        (here / "containers.conf").write_text(
            "[containers]\ndefault_ulimits=[]\nlog_driver='k8s-file'\ninit_path='/usr/bin/catatonit'\n"
            f"[network]\nnetwork_config_dir='{here}/networks'\n"
            f"[engine]\ncgroup_manager='cgroupfs'\nevents_logger='file'\nruntime='runc'\n{self._helpers()}"
            f"[engine.runtimes]\nrunc=['{runc}']\n"
        )
        # conda-forge's build ignores CONTAINERS_REGISTRIES_CONF, but reads the drop-ins under HOME.
        registries = here / ".config/containers/registries.conf.d/test.conf"
        registries.parent.mkdir(parents=True, exist_ok=True)
        registries.write_text("".join(f"[[registry]]\nlocation='localhost:{n}'\ninsecure=true\n" for n in (5000, 5001)))
        own = (
            "mkdir -p /var/lib/containers && mount -t tmpfs tmpfs /var/lib/containers && mount -t tmpfs tmpfs /dev/shm"
        )
        if not self._daemon:
            sh(*self.inside("sh", "-c", own))
        (here / "mounts.conf").touch()
        argv = [
            self._program("podman"),
            "--default-mounts-file",
            here / "mounts.conf",
            "--root",
            here / "data",
            "--runroot",
            "/run/storage",
            "--tmpdir",
            "/run/libpod",
        ]
        environment = {
            **os.environ,
            "CONTAINERS_CONF": str(here / "containers.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(registries),
            "HOME": str(here),
        }
        return [*argv, "system", "service", "--time", "0", self.url], {"env": environment}


class Podman5(Podman):
    def _program(self, name):
        return current_engines.podman5() / "bin" / name

    def _helpers(self):
        prefix = current_engines.podman5()
        return f"conmon_path=['{prefix}/bin/conmon']\nhelper_binaries_dir=['{prefix}/lib/podman', '{prefix}/bin']\n"


KINDS = {
    "docker": Docker,
    "userns": RemappedDocker,
    "docker28": Docker28,
    "docker28-containerd": Docker28WithContainerdStore,
    "docker28-userns": RemappedDocker28,
    "podman": Podman,
    "podman5": Podman5,
    "tls": DockerOverTls,
}


def users_engine():
    url = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    engine = Engine(url.removeprefix("unix://"))
    if not url.startswith("unix://") or not engine.answers():
        raise Missing(f"No engine answers on {url}: point DOCKER_HOST at a unix socket that you may use, or be root.")
    return engine


def real_engine(kind="docker"):
    """A context manager."""
    if IS_ROOT:
        return KINDS[kind]()
    if kind != "docker":
        raise Missing(f"Only root can start the private {kind} engine.")
    return nullcontext(users_engine())
