"""Does the slow set-up before any test's clock starts, or says in one line what this user lacks."""

import sys

from . import (
    compiler_images,
    containerfile,
    debian_mirror,
    docker_tools,
    engines,
    guest,
    guest_image,
    helper_images,
    host_images,
    images,
    machine,
    maven_image,
    workload_images,
)


def get_ready(*groups):
    """Installs the named groups of packages. Some groups also fill the cache with images."""
    try:
        with machine.cached("packages"):  # Two suites may get ready at once, and apt cannot.
            machine.install(*groups)
        images.static_busybox()
        if not machine.IS_ROOT:
            engines.users_engine()
        elif "test" in groups:  # Only root's tests use these.
            images.debian_archive()
            helper_images.helper_archive("proxy")
            images.six_sdist()
        if machine.IS_ROOT and "roles" in groups:
            host_images.host_tree(equipped=False)
            host_images.host_tree(equipped=True)
            host_images.apt_archive()
        if machine.IS_ROOT and "workloads" in groups:
            workload_images.archives()
        if machine.IS_ROOT and "mirror" in groups:
            debian_mirror.files()
        if machine.IS_ROOT and "containerfile" in groups:
            containerfile.mirror()
        if machine.IS_ROOT and "compilers" in groups:
            compiler_images.archives()
            maven_image.archive()
        if machine.IS_ROOT and "docker" in groups:
            helper_images.helper_archive("docker")
            docker_tools.files()
        if "hosts" in groups:
            if not machine.IS_ROOT:
                raise machine.Missing("Only root can build the guest.")
            workload_images.archives()
            helper_images.helper_archive("proxy")
            helper_images.helper_archive("docker", "trixie")
            docker_tools.files()
            debian_mirror.files()
            guest.boot_once()
            guest_image.guest_files(selinux=True)
    except machine.Missing as missing:
        sys.exit(str(missing))


if __name__ == "__main__":
    machine.end_on_signals()
    get_ready(*sys.argv[1:])
