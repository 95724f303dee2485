# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes or removes the probe's image, on the build host: probe_image.py DOCKER_HOST IMAGE make|remove."""

import io
import os
import shutil
import signal
import struct
import sys
import tarfile
import time

import docker

APPLETS = ("sh", "date", "sleep", "id", "grep", "dd", "stat", "wget")
DERIVED = "localhost/buildhost-sandbox-derived"
DEADLINE = 120
ABANDONED_AFTER = 3600
PT_INTERP = 3


def is_static(program: bytes) -> bool:
    """Whether it is an ELF file that names no loader."""
    if program[:4] != b"\x7fELF":
        return False
    order = "<" if program[5] == 1 else ">"
    table, size, count = struct.unpack_from(order + ("32xQ14xHH" if program[4] == 2 else "28xI10xHH"), program)
    return all(struct.unpack_from(order + "I", program, table + size * n)[0] != PT_INTERP for n in range(count))


def static_busybox() -> bytes:
    for path in filter(None, map(shutil.which, ("busybox", "busybox.static", "busybox-static"))):
        with open(path, "rb") as file:
            program = file.read()
        if is_static(program):
            return program
    sys.exit("This host has no static busybox. Install busybox-static, or set sandbox_host_probe_image.")


def archive(program: bytes) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:

        def add(name: str, kind: bytes, content: bytes = b"", link: str = "") -> None:
            member = tarfile.TarInfo(name)
            member.type, member.mode, member.size, member.linkname = kind, 0o755, len(content), link
            tar.addfile(member, io.BytesIO(content))

        add("bin", tarfile.DIRTYPE)
        add("bin/busybox", tarfile.REGTYPE, program)
        for applet in APPLETS:
            add(f"bin/{applet}", tarfile.SYMTYPE, link="busybox")
    return buffer.getvalue()


def tags(client: docker.APIClient, repository: str) -> dict[str, int]:
    """Return each tag in the repository, with the time its image was made."""
    return {
        tag: image["Created"]
        for image in client.images(repository)
        for tag in image.get("RepoTags") or []
        if tag.startswith(f"{repository}:")
    }


def make(client: docker.APIClient, image: str, repository: str) -> None:
    reply = client.import_image_from_data(archive(static_busybox()), repository=image, changes=["ENV PATH=/bin"])
    if image not in tags(client, repository):
        sys.exit(f"The engine did not import the probe's image: {reply}")


def remove_derived(client: docker.APIClient, image: str) -> None:
    """Remove the images that sandbox_create has derived from this one."""
    base = client.inspect_image(image)["Id"].removeprefix("sha256:")
    for derived in client.images(DERIVED):
        if (derived.get("Labels") or {}).get("buildhost.sandbox.derived.from") == base:
            client.remove_image(derived["Id"])


def remove(client: docker.APIClient, image: str, repository: str) -> None:
    """Remove the image, and those that interrupted runs have left. A recent one may be in use, and stays."""
    for tag, created in tags(client, repository).items():
        if tag == image or created < time.time() - ABANDONED_AFTER:
            try:
                remove_derived(client, tag)
                client.remove_image(tag)
            except docker.errors.APIError:
                if tag == image:
                    raise
    if image in tags(client, repository):
        sys.exit(f"The image {image} is still there.")


def main(docker_host: str, image: str, action: str) -> None:
    # The SDK's own timeout is per read, so an alarm bounds the whole run.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"The engine did not {action} {image} within {DEADLINE} s."))
    signal.alarm(DEADLINE)
    if docker_host.startswith(("/", "~")):
        docker_host = f"unix://{os.path.expanduser(docker_host)}"
    try:
        client = docker.APIClient(docker_host, version="auto")
        client.trust_env = False
        {"make": make, "remove": remove}[action](client, image, image.rpartition(":")[0])
    except (docker.errors.DockerException, OSError) as error:
        sys.exit(f"Could not {action} {image}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
