---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_create
  version_added: 0.1.0
  short_description: Create a hardened sandbox that stops itself after a time limit
  description:
    - Creates a container and a workspace volume, and starts the container. If the task succeeds, the container is
      running.
    - By default, the container has a read-only root file system, no capabilities and no way to gain privileges.
      Commands start in C(/work/repo), C(HOME) is C(/work/home), and both belong to O(user).
    - The user and its group have entries in C(/etc/passwd) and C(/etc/group), C(USER) is set, and the host name
      C(sandbox) resolves to loopback.
    - C(/tmp), C(/var/tmp), C(/run) and C(/dev/shm) are writable. Each can hold at most half of O(memory), and their
      files count towards the memory limit.
    - To add the user and group entries, the module derives a small image from O(image) the first time that an image and
      a user are combined. Later sandboxes reuse the derived image.
    - If the engine refuses to commit that image, the sandbox runs the plain image, with a warning. With O(writable), or
      for a service, the task fails instead.
    - If a stopped sandbox with the same settings exists, the module starts it. Replacing a sandbox that has different
      settings or has expired requires O(recreate).
    - If the task fails or is cancelled, the module removes what it created and verifies the removal. A volume that
      already existed is kept.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.name
    - buildhost.sandbox._common.create
  options:
    ttl:
      description:
        - The sandbox's time to live, also called its lease. When the lease expires, the sandbox stops itself, even if
          no controller, module or daemon is running.
        - Neither code in the sandbox nor a restart can change the expiry time. For an existing sandbox, a different
          O(ttl) does not count as a changed setting.
      type: raw
      default: 2h
    recreate:
      description:
        - Replace the container if the sandbox has expired or has different settings. The workspace is kept, and its
          files keep their owner. Without this option, the task fails and names the difference.
      type: bool
      default: false
    timeout:
      description: The wall-clock timeout for creating the sandbox, including the image pull and O(setup).
      type: raw
      default: 30m
  attributes:
    check_mode:
      support: partial
      details: Pulls nothing, so it cannot tell whether O(pull=always) would download a different image.
    diff_mode:
      support: full
    idempotent:
      support: full
  seealso:
    - module: buildhost.sandbox.sandbox_run

EXAMPLES: |
  - name: Make a sandbox that can reach the network
    buildhost.sandbox.sandbox_create:
      name: job-42
      image: debian:12
      network: bridge
      memory: 1G
      ttl: 1h

  - name: Cut its network
    buildhost.sandbox.sandbox_create:
      name: job-42
      image: debian:12
      network: none
      memory: 1G

RETURN:
  sandbox:
    description:
      - The sandbox, in the format of M(buildhost.sandbox.sandbox_info). Null if there is no sandbox to describe.
    returned: always
    type: dict
  # The rest is written by dev/sync_returns.py. Edit dev/returns.yml instead.
  disk_enforcement:
    description:
      - V(quota) if the kernel shows a quota of C(disk) on the workspace, or V(measured) if only measuring limits the
        sandbox. Null if the task ended before that was known.
    returned: always
    type: str
  user_namespace:
    description:
      - Whether the engine maps the sandbox's root to an unprivileged user of the host, as a rootless engine and
        Docker's C(userns-remap) do. Null if no sandbox was started.
    returned: always
    type: bool
  setup:
    description:
      - With O(setup), the name of the prepared C(image), whether it was C(reused), and the C(duration) in seconds.
        After a failure C(image) is null.
      - Null without O(setup), in check mode, and if the task ended earlier.
    returned: always
    type: dict
  changed:
    description: Whether the task changed anything on the host, even if it then failed.
    returned: always
    type: bool
  cancelled:
    description: Whether the task was cancelled by a signal or by losing the controller.
    returned: always
    type: bool
  failures:
    description:
      - The first 25 engine operations that failed, as C(op), C(ref), C(code), C(message) and C(timed_out).
      - C(code) is the engine's HTTP status, V(124) for a timeout, or V(0) if the engine did not reply.
    returned: always
    type: list
    elements: dict
  failure_count:
    description: The total number of failed engine operations, even above 25. Each fault is counted once.
    returned: always
    type: int
  quoted_lines:
    description: The lines of C(msg) that quote a command's or a service's output, as the start and end of each slice.
    returned: always
    type: list
  remaining:
    description: Each container, volume or network not known to be gone or stopped, as C(kind), C(id) and C(name).
    returned: always
    type: list
    elements: dict
  verified:
    description: Whether the task could read the engine's state at the end, to check the result.
    returned: always
    type: bool
