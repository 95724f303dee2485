---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_copy
  version_added: 0.1.0
  author: The buildhost.sandbox maintainers
  short_description: Copy a file or a tree into a sandbox
  description:
    - Streams O(src) into the sandbox, which may be stopped. It replaces files of the same name and removes nothing else.
    - Files keep their modes and modification times, and belong to the sandbox's user. Links are copied as links.
      Devices, FIFOs and sockets are left out with a warning.
    - Nothing is compared beforehand, so RV(changed) means that data was sent. A copy that fails may have sent a part.
    - Afterwards the last entry and the newest file are looked up in the sandbox. The rest is not read back.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.name
    - buildhost.sandbox._common.exclude
    - buildhost.sandbox._common.files_on
  options:
    src:
      description:
        - A file or directory, on the machine that O(files_on) names. It may be at most 128 directories deep.
        - With a trailing slash, a directory's contents are copied instead of the directory.
      type: path
      required: true
    dest:
      description:
        - Where it goes. A relative path is under C(/work/repo). Missing directories are made.
        - A file goes into O(dest) if that is a directory or ends in a slash, and otherwise takes its name.
        - A path on a tmpfs, such as C(/tmp), or on the read-only root is refused.
      type: str
      default: /work/repo/
    timeout:
      description: The wall-clock limit of the copy.
      type: raw
      default: 10m
  attributes:
    check_mode:
      support: partial
      details: Checks that O(src) exists, sends nothing, and reports a change.
    diff_mode:
      support: none
    idempotent:
      support: none
      details: A second run leaves the same files, but reports a change.
  seealso:
    - module: buildhost.sandbox.sandbox_fetch

EXAMPLES: |
  - name: Make a checkout's contents the sandbox's working directory
    buildhost.sandbox.sandbox_copy:
      name: job-42
      src: ~/project/
      dest: .
      exclude: [.git, "*.o"]

RETURN:
  files:
    description: How many files and links were copied.
    returned: always
    type: int
  bytes:
    description: How much they hold.
    returned: always
    type: int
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
