# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The command with which a person opens a shell in a job's kept sandbox."""

from __future__ import annotations

import shlex

from .._base.text.display import printable
from .._core.engine.engine import Engine
from .._core.engine.podman import DOCKER
from .._core.resources.labels import LabelKeys
from .._core.resources.sandboxes import SandboxContainers


def shell_command(engine: Engine, keys: LabelKeys, sandbox: SandboxContainers) -> str:
    """It always names the user, as the container's own may be the lease keeper's. An image can choose that name."""
    main, address = sandbox.main, engine.endpoint.other_host
    program, flag = ("docker", "--host") if engine.traits == DOCKER else ("podman", "--url")
    client = [program, flag, address] if address else [program]
    start = [*client, "start", *(each.name for each in (sandbox.keeper, main) if each)]
    enter = [*client, "exec", "--interactive", "--tty", f"--user={main.labels[keys.user]}", main.name, "sh"]
    return printable(f"{shlex.join(start)} && {shlex.join(enter)}")
