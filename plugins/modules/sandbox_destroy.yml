---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_destroy
  version_added: 0.1.0
  author: The buildhost.sandbox maintainers
  short_description: Remove one sandbox, and verify that it is gone
  description:
    - Removes the sandbox's containers, running ones too, then its volumes and networks, and lists again.
    - Fails if anything is left, or if a listing failed. A sandbox that does not exist is ok, and unchanged.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.name
    - buildhost.sandbox._common.teardown
  seealso:
    - module: buildhost.sandbox.sandbox_prune

EXAMPLES: |
  - name: Remove a sandbox but keep its workspace
    buildhost.sandbox.sandbox_destroy:
      name: job-42
      keep_volume: true

  - name: Remove all of it
    buildhost.sandbox.sandbox_destroy:
      name: job-42

RETURN:
  # The rest is written by dev/sync_returns.py. Edit dev/returns.yml instead.
  removed:
    description: The objects that are now gone, as C(kind), C(id) and C(name).
    returned: always
    type: list
    elements: dict
  kept:
    description: The volumes that O(keep_volume) left, as C(kind), C(id) and C(name).
    returned: always
    type: list
    elements: dict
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
