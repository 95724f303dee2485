---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_info
  version_added: 0.1.0
  author: The buildhost.sandbox maintainers
  short_description: List sandboxes and caches
  description:
    - Lists sandboxes, also those made by hand or half removed. An object with no id label is a sandbox by itself.
    - A failed listing or inspect fails the task. It never reads as if there were no sandboxes.
  extends_documentation_fragment:
    - buildhost.sandbox._common
  options:
    name:
      description: List only this sandbox.
      type: raw
    labels:
      description: List only the sandboxes that have all of these labels.
      type: dict
    timeout:
      description: The wall-clock limit of the whole task.
      type: raw
      default: 10m
  attributes:
    check_mode:
      support: full
    diff_mode:
      support: N/A
      details: It changes nothing.
    idempotent:
      support: full

EXAMPLES: |
  - name: List the sandboxes
    buildhost.sandbox.sandbox_info:
    register: found

  - name: Show those whose lease is over
    ansible.builtin.debug:
      msg: "{{ found.sandboxes | selectattr('expired') | map(attribute='name') | list }}"

RETURN:
  sandboxes:
    description: The sandboxes, by name. Null if the task failed.
    returned: always
    type: list
    elements: dict
    contains:
      name:
        description: The id label, or null if there is none.
        type: str
      state:
        description: V(running), V(paused), V(stopped) or V(no-container).
        type: str
      image:
        description: The container's image, or null.
        type: str
      created:
        description: When its newest object was made, in UTC.
        type: str
        sample: "2027-01-31T12:00:00Z"
      expires:
        description: The end of its lease, in UTC, or null if it has no readable one.
        type: str
      expired:
        description: Whether the lease is over.
        type: bool
      labels:
        description: The labels that it was given, without those under O(label_prefix).
        type: dict
      allow:
        description: Its allow-list. Empty if it has none, or once that is cut.
        type: list
        elements: str
      services:
        description: Its services, as C(name) and C(state).
        type: list
        elements: dict
      containers:
        description: Its containers, as C(kind), C(id) and C(name).
        type: list
        elements: dict
      volumes:
        description: Its volumes, anonymous ones included.
        type: list
        elements: dict
      networks:
        description: Its networks. One that was cut stays until the sandbox is removed.
        type: list
        elements: dict
  caches:
    description: Every cache that a job could restore, as C(key), C(saved) (in UTC) and C(volumes). Null if the task failed.
    returned: always
    type: list
    elements: dict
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
