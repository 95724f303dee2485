"""Installs the named groups of packages, or says in one line what this user lacks."""

import sys

from . import engines, images, machine


def get_ready(*groups):
    try:
        machine.install(*groups)
        images.static_busybox()
        if not machine.IS_ROOT:
            engines.users_engine()
    except machine.Missing as missing:
        sys.exit(str(missing))


if __name__ == "__main__":
    get_ready(*sys.argv[1:])
