# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Puts an engine's data directory on a new XFS image file: data_image.py ENGINE DIRECTORY IMAGE SIZE check|make.

It prints JSON that says whether a change is or was needed. It formats only a file that it has just made, and never
mounts over data.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

LEAST = 512 * 2**20
LABEL_FIELD = slice(108, 120)  # Where an XFS superblock holds its label.
HEADER = "# Written by the role buildhost.sandbox.sandbox_host.\n"
UNIT = """[Unit]
Description=The container engine's data, with project quotas
Before={services}
RequiresMountsFor={parent}

[Mount]
What={image}
Where={directory}
Type=xfs
Options=loop,pquota

[Install]
WantedBy=local-fs.target
RequiredBy={services}
"""
SERVICES = {"docker": "docker.service", "podman": "podman.service"}


def run(*argv: str) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, check=False, stdin=subprocess.DEVNULL)
    if done.returncode:
        sys.exit(f"{' '.join(argv)} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def parse_size(given: str) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(?:([kmgt])i?)?b?", given.strip().lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if size < LEAST:
        sys.exit(f"sandbox_host_data_size must be a size of at least 512M, such as 100G, not {given!r}.")
    return size


def is_mounted(image: Path, directory: Path) -> bool:
    if not os.path.ismount(directory):
        return False
    device = os.stat(directory).st_dev
    backing = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file")
    return backing.exists() and backing.read_text().strip() == str(image.resolve())


def require_default_place(engine: str, directory: Path) -> None:
    """Exit if the engine keeps its data elsewhere, as the new file system would stay unused."""
    file, key = {
        "docker": (Path("/etc/docker/daemon.json"), r'"data-root"\s*:'),
        "podman": (Path("/etc/containers/storage.conf"), r"^\s*graphroot\s*="),
    }[engine]
    named = re.search(rf'{key}\s*"([^"]+)"', file.read_text(), re.MULTILINE) if file.exists() else None
    if named and Path(named[1]) != directory:
        sys.exit(f"{file} puts the engine's data in {named[1]}. The role only makes a file system for {directory}.")


def require_unused(directory: Path) -> None:
    """Exit if the directory is in use. Empty subdirectories do not count, as Podman's package installs one."""
    has_files = any(each.is_symlink() or not each.is_dir() for each in directory.rglob("*"))
    if directory.is_symlink() or os.path.ismount(directory) or has_files:
        sys.exit(
            f"{directory} is in use, and a new file system there would hide the engine's images and volumes. The role "
            f"moves and deletes nothing. Stop the engine, move {directory} away yourself, and run the role again. If "
            "it is on XFS with pquota already, leave out sandbox_host_data_size."
        )


def require_no_other_mount(directory: Path, unit: Path) -> None:
    """Exit if a unit or fstab mounts something else there, even if that disk is absent at the moment."""
    if os.path.lexists(unit) and not unit.read_text().startswith(HEADER):
        sys.exit(f"{unit} already mounts {directory}. The role does not replace it.")
    if subprocess.run(["findmnt", "--fstab", "--mountpoint", directory], capture_output=True, check=False).stdout:
        sys.exit(f"/etc/fstab already mounts {directory}. The role does not hide that file system.")


def require_ours(image: Path, size: int, label: str) -> None:
    if image.is_symlink() or not image.is_file():
        sys.exit(f"sandbox_host_data_image {image} is not a regular file. The role never formats a device.")
    with open(image, "rb") as file:
        superblock = file.read(LABEL_FIELD.stop)
    if not superblock.startswith(b"XFSB") or superblock[LABEL_FIELD].rstrip(b"\0") != label.encode():
        sys.exit(
            f"sandbox_host_data_image {image} exists and is not an XFS image made for this engine. Name a new file."
        )
    if image.stat().st_size != size:
        sys.exit(f"{image} has {image.stat().st_size} bytes, not sandbox_host_data_size. The role does not resize it.")


def require_room(image: Path, size: int) -> None:
    if not image.parent.is_dir():
        sys.exit(f"The directory of sandbox_host_data_image, {image.parent}, does not exist.")
    if (free := shutil.disk_usage(image.parent).free) < size:
        sys.exit(f"{image.parent} has {free // 2**20} MiB free, which is less than sandbox_host_data_size.")


def make_image(image: Path, size: int, label: str) -> None:
    """Make the image, and name it only when complete. Reserve its blocks: XFS does not survive a full disk below."""
    parent = os.open(image.parent, os.O_DIRECTORY)
    file = os.open(image.parent, os.O_TMPFILE | os.O_RDWR, 0o600)
    os.posix_fallocate(file, 0, size)
    run("mkfs.xfs", "-q", "-K", "-L", label, f"/proc/{os.getpid()}/fd/{file}")
    os.fsync(file)
    os.link(f"/proc/self/fd/{file}", image.name, dst_dir_fd=parent)


def main(engine: str, where: str, what: str, given_size: str, action: str) -> None:
    directory, image, size = Path(where), Path(what), parse_size(given_size)
    if not re.fullmatch(r"/[\w./+-]+", what) or directory in image.resolve().parents:
        sys.exit(f"sandbox_host_data_image must be an absolute path outside {directory}, without spaces.")
    require_default_place(engine, directory)
    is_new, label = not os.path.lexists(image), f"sbx-{engine}"
    if is_new:
        require_room(image, size)
    else:
        require_ours(image, size, label)
    mounted = is_mounted(image, directory)
    if not mounted:
        require_unused(directory)
    unit = Path("/etc/systemd/system", run("systemd-escape", "--path", "--suffix=mount", where))
    require_no_other_mount(directory, unit)
    text = HEADER + UNIT.format(services=SERVICES[engine], parent=image.parent, image=image, directory=directory)
    changed = not (mounted and unit.exists() and unit.read_text() == text)
    if changed and action == "make":
        if is_new:
            make_image(image, size, label)
        unit.write_text(text)
        run("systemctl", "enable", "--now", unit.name)
        if not is_mounted(image, directory):
            sys.exit(f"{unit.name} was started, but {image} is not mounted on {directory}.")
    print(json.dumps({"changed": changed}))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"The engine's data directory could not be made: {error}")
