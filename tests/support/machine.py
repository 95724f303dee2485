"""The machine that the tests and the demo run on: its packages, processes and cache."""

import fcntl
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache"
IS_ROOT = os.geteuid() == 0

PACKAGES = {
    "engine": ["docker.io", "busybox-static", "iproute2", "iptables"],
    "test": ["apache2-utils", "debootstrap", "docker-registry", "git", "openssh-server", "openssl", "procps", "sudo"],
    "browser": ["chromium"],
    "matrix": ["catatonit", "podman", "runsc"],
    "hosts": ["debootstrap", "e2fsprogs", "gcc", "libc6-dev", "qemu-system-x86"],
    "docker28": ["debootstrap"],
    "podman5": ["catatonit", "golang-github-containers-common"],  # The second has /etc/containers/policy.json.
}


class Missing(Exception):
    """Something that this user cannot install. The text is one line."""


def sh(*argv, **options):
    done = subprocess.run([str(each) for each in argv], capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise RuntimeError(f"{argv} exited with {done.returncode}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout


def install(*groups):
    """Installs the Debian packages that are missing, without letting them start any service."""
    missing = [package for group in groups for package in PACKAGES.get(group, []) if not _installed(package)]
    if not missing or not IS_ROOT:
        return
    print("Installing Debian packages:", *missing, flush=True)
    policy = Path("/usr/sbin/policy-rc.d")
    ours = not policy.exists()
    try:
        if ours:
            policy.write_text("#!/bin/sh\nexit 101\n")
            policy.chmod(0o755)
        environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        sh("apt-get", "update", env=environment)
        sh("apt-get", "install", "--yes", "--no-install-recommends", *missing, env=environment)
    finally:
        if ours:
            policy.unlink(missing_ok=True)


def _installed(package):
    if package == "docker.io" and any(Path(place, "dockerd").exists() for place in os.get_exec_path()):
        return True  # Docker's own packages conflict with Debian's.
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True, check=False).stdout == "installed"


@contextmanager
def cached(name):
    """Yields a path in the cache, which the caller fills if it does not exist. One process at a time."""
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield CACHE / name


def processes():
    """(pid, parent, command line) from the host's process table. A zombie's command line is empty."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parent = int((entry / "stat").read_bytes().rpartition(b")")[2].split()[1])
            words = (entry / "cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
            found.append((int(entry.name), parent, words.strip()))
    return found


def children(pid):
    return [child for child, parent, _ in processes() if parent == pid]


def wait_for(condition, what, seconds=120, pause=0.05):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(pause)
    return value


def end_on_signals():
    """Makes SIGTERM and SIGHUP unwind like Ctrl-C, so that engines are stopped."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


@contextmanager
def undisturbed():
    """A second Ctrl-C must not leave half an engine behind."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
