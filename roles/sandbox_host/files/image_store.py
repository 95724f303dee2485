# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Fails if Docker keeps its images outside its own data directory: image_store.py DOCKER_HOST."""

import sys

import docker

REFUSAL = (
    "This Docker uses the containerd image store, whose images and layers are in /var/lib/containerd and so outside "
    'sandbox_host_data_size. Put "features": {"containerd-snapshotter": false} in /etc/docker/daemon.json and restart '
    "Docker, or leave out sandbox_host_data_size."
)


def main(docker_host: str) -> None:
    try:
        status = docker.APIClient(docker_host, version="auto", timeout=300).info()["DriverStatus"]
    except (docker.errors.DockerException, OSError) as error:
        sys.exit(f"Docker could not be asked where it keeps its images: {error}")
    if "io.containerd.snapshotter" in str(status):
        sys.exit(REFUSAL)


if __name__ == "__main__":
    main(*sys.argv[1:])
