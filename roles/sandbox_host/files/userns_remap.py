# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Turns on userns-remap for a Docker that is about to be installed: userns_remap.py check|make.

It prints JSON that says whether a change is or was needed, and if not, why. A remapped daemon shows none of the images
and volumes that it had before, and one that cannot remap starts no container. So any doubt leaves the setting alone.
"""

from __future__ import annotations

import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ETC = Path("/etc")
DATA = Path("/var/lib/docker")
PROGRAMS = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/docker/current/bin"
ACCOUNT = "dockremap"  # Docker makes this user, and gives it the first free IDS subordinate ids from FIRST_ID on.
FIRST_ID = 100000
IDS = 65536


class LeftAlone(Exception):
    """The text is the reason, as a clause."""


def read_settings(file: Path) -> dict[str, Any]:
    try:
        settings = json.loads(file.read_bytes().strip() or "{}") if os.path.lexists(file) else {}
    except ValueError:
        settings = None
    if not isinstance(settings, dict):
        raise LeftAlone(f"{file} is not a JSON object")
    if "userns-remap" in settings:
        raise LeftAlone(f"{file} sets it already")
    if (settings.get("features") or {}).get("containerd-snapshotter") or settings.get("storage-driver") == "overlayfs":
        raise LeftAlone(f"{file} chooses the containerd image store")
    return settings


def require_no_flags() -> None:
    """Docker refuses to start if a setting is both a flag and in its file, and flags can name other data."""
    flags = r"^[^#;\n]*?(--(?:userns-remap|data-root|config-file|feature))\b"
    for pattern in ("default/docker", "systemd/system/docker.service", "systemd/system/docker.service.d/*.conf"):
        for file in ETC.glob(pattern):
            if found := re.search(flags, file.read_text(errors="replace"), re.MULTILINE):
                raise LeftAlone(f"{file} starts Docker with {found[1]}")


def require_new_and_reachable(data: Path) -> None:
    if any(files for _, _, files in os.walk(data)):
        raise LeftAlone(f"{data} holds data, which a remapped Docker would not show")
    for parent in data.resolve().parents:
        if parent.exists() and not parent.stat().st_mode & 0o001:
            raise LeftAlone(f"a remapped root could not pass through {parent} to Docker's data")


def first_id(file: Path) -> int:
    """Return the start of the range that Docker will take from this file of subordinate ids."""
    entries = re.findall(r"^([^#:\n]+):([0-9]+):([0-9]+)\s*$", file.read_text(errors="replace"), re.MULTILINE)
    ranges = sorted((int(start), int(count), owner) for owner, start, count in entries)
    own = [(start, count) for start, count, owner in ranges if owner == ACCOUNT]
    if own or has_account():  # Docker adds no range in these cases.
        if sum(count for _, count in own) < IDS:
            raise LeftAlone(f"the user {ACCOUNT} has fewer than {IDS} subordinate ids in {file}")
        return own[0][0]
    free = FIRST_ID
    for start, count, _ in ranges:
        if start < free + IDS:
            free = max(free, start + count)
    return free


def has_account() -> bool:
    try:
        return bool(pwd.getpwnam(ACCOUNT))
    except KeyError:
        return False


def require_namespace(uid: int, gid: int) -> None:
    """Try what a remapped container needs. A host that is itself a container often lacks the ids or the mounts."""
    mounts = "mount -t proc proc /proc && mount -t sysfs -o ro sysfs /sys"
    argv = ["unshare", "--user", "--map-root-user", "--mount", "--net", "--pid", "--fork", "sh", "-c", mounts]
    tried = subprocess.run(argv, capture_output=True, text=True, check=False, stdin=subprocess.DEVNULL)
    if tried.returncode:
        said = tried.stderr.strip().partition("\n")[0].rstrip(".")
        raise LeftAlone(f"this host cannot run a container in a user namespace ({said})")
    for kind, first in (("uid", uid), ("gid", gid)):
        mapped = [map(int, line.split()) for line in Path(f"/proc/self/{kind}_map").read_text().splitlines()]
        if not any(start <= first and first + IDS <= start + count for start, _, count in mapped):
            raise LeftAlone(f"this host has no room for {IDS} subordinate {kind}s from {first} on")


def write(file: Path, settings: dict[str, Any]) -> None:
    """Replace the file in one step. It keeps its owner and mode, since it can hold a proxy's password."""
    file = file.resolve()
    file.parent.mkdir(mode=0o755, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        new = Path(scratch, file.name)
        new.write_text(json.dumps(settings, indent=2) + "\n")
        new.chmod(0o644)
        if file.exists():
            os.chown(new, file.stat().st_uid, file.stat().st_gid)
            shutil.copymode(file, new)
        new.replace(file)


def main(action: str) -> dict[str, Any]:
    file = ETC / "docker/daemon.json"
    try:
        if program := shutil.which("dockerd", path=PROGRAMS):
            raise LeftAlone(f"{program} is installed already")
        settings = read_settings(file)
        require_no_flags()
        require_new_and_reachable(Path(settings.get("data-root") or DATA))
        require_namespace(first_id(ETC / "subuid"), first_id(ETC / "subgid"))
    except (LeftAlone, OSError) as reason:
        return {"changed": False, "msg": f"The role leaves Docker's userns-remap as it is: {reason}."}
    if action == "make":
        write(file, {**settings, "userns-remap": "default"})
    return {"changed": True, "msg": f"{'Turned' if action == 'make' else 'Would turn'} on userns-remap in {file}."}


if __name__ == "__main__":
    try:
        print(json.dumps(main(*sys.argv[1:])))
    except OSError as error:
        sys.exit(f"userns-remap could not be turned on: {error}")
