---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_create
  version_added: 0.1.0
  author: The buildhost.sandbox maintainers
  short_description: Make a hardened sandbox that ends by itself
  description:
    - Makes a container and a workspace volume, and starts the container. Ok means that it is running.
    - The container always has a read-only root, no capabilities and no way to gain privileges. Commands start in
      C(/work/repo), C(HOME) is C(/work/home), and both belong to O(user).
    - The user and its group have names, C(USER) is set, and the host name C(sandbox) resolves to loopback. C(/tmp),
      C(/var/tmp), C(/run) and C(/dev/shm) are writable. Each holds half of O(memory) at most, and counts towards it.
    - For the names, the first create with an image and a user derives a small image, which later ones reuse.
    - A stopped sandbox with the same settings is started. One with other settings, or an expired one, needs O(recreate).
    - A create that fails or is cancelled takes back what it made, and verifies that. A volume that was there before stays.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.name
    - buildhost.sandbox._common.create
  options:
    ttl:
      description:
        - The lease. At its end the sandbox stops by itself, with no controller, module or daemon alive.
        - Neither the workload nor a restart moves it. It is not compared with that of an existing sandbox.
      type: raw
      default: 2h
    recreate:
      description:
        - Replace the container of a sandbox that is expired or has other settings. The workspace stays, and the files
          in it keep their owner. Without this, the task fails and names the difference.
      type: bool
      default: false
    timeout:
      description: The wall-clock limit of the whole create, with its pull.
      type: raw
      default: 30m
  attributes:
    check_mode:
      support: partial
      details: Pulls nothing, so it cannot tell whether O(pull=always) would bring another image.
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
    description: The sandbox, shaped as in M(buildhost.sandbox.sandbox_info). Null if there is none to describe.
    returned: always
    type: dict
  # The rest is written by dev/sync_returns.py. Edit dev/returns.yml instead.
  changed:
    description: Whether something on the host changed, also when the task failed half-way.
    returned: always
    type: bool
  cancelled:
    description: Whether a signal, or the controller's leaving, ended the task.
    returned: always
    type: bool
  failures:
    description:
      - The first 25 engine operations that failed, as C(op), C(ref), C(code), C(message) and C(timed_out).
      - C(code) is the engine's HTTP status, V(124) for a deadline, or V(0) where no reply came.
    returned: always
    type: list
    elements: dict
  failure_count:
    description: The exact number of failures, also past 25. One fault counts once.
    returned: always
    type: int
  remaining:
    description: Every object that should be gone or stopped and is not known to be, as C(kind), C(id) and C(name).
    returned: always
    type: list
    elements: dict
  verified:
    description: Whether the closing look at the engine succeeded.
    returned: always
    type: bool
