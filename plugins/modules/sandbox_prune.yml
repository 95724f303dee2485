---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_prune
  version_added: 0.1.0
  author: The buildhost.sandbox maintainers
  short_description: Remove many sandboxes, and verify that they are gone
  description:
    - With no selector, removes every container, volume and network that has the label C(PREFIX=1).
    - The selectors O(older_than), O(expired) and O(labels) combine with AND, and pick whole sandboxes.
      One that is given but empty or null is refused. If a listing that a selector needs fails, nothing is removed.
    - Fails if anything that it targeted is left, or if a listing failed. A sandbox born meanwhile is not a leftover.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.teardown
  options:
    older_than:
      description: Only sandboxes whose newest object is older than this duration.
      type: raw
    expired:
      description:
        - Only sandboxes whose lease is over. One with no readable lease is spared. V(false) is no selector at all.
        - The lease is the latest among a sandbox's containers. Other objects count only if it has no container.
      type: bool
      default: false
    volume_grace:
      description: How long past its lease O(expired) spares a sandbox that is only volumes. May be V(0).
      type: raw
      default: 7d
    labels:
      description: Only sandboxes that have all of these labels too. Integers and booleans are read as text.
      type: dict
    caches:
      description:
        - Remove caches and derived images instead of sandboxes. The only selector is then O(older_than), which counts
          from the save.
        - A cache that a job is copying just then is left, and listed in RV(kept). An image that is in use is left too.
      type: bool
      default: false
  seealso:
    - module: buildhost.sandbox.sandbox_destroy

EXAMPLES: |
  - name: Remove the sandboxes whose lease is over
    buildhost.sandbox.sandbox_prune:
      expired: true

  - name: Remove one team's sandboxes from before yesterday
    buildhost.sandbox.sandbox_prune:
      older_than: 1d
      labels:
        team: compilers

  - name: Remove the caches that were saved over two weeks ago
    buildhost.sandbox.sandbox_prune:
      caches: true
      older_than: 14d

  - name: Remove every sandbox
    buildhost.sandbox.sandbox_prune:

RETURN:
  removed_images:
    description: The derived images that O(caches) removed, as C(kind), C(id) and C(name).
    returned: always
    type: list
    elements: dict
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
