---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_fetch
  version_added: 0.1.0
  author: The buildhost.sandbox maintainers
  short_description: Fetch a file or a tree from a sandbox
  description:
    - Streams O(src) out of the sandbox, which may be stopped. It replaces files of the same name and removes nothing else.
    - Nothing is written outside O(dest). Links that lead out of it, devices, FIFOs and setuid or setgid bits are left
      out, and listed in RV(refused) with a warning.
    - Files belong to the user who runs the module, or Ansible on the controller, who can always read them, and nobody else can write to them.
      They keep the rest of their modes, and their modification times to the second.
    - A fetch that fails leaves O(dest) as it was. Until it ends, the disk has to hold both the old and the new files.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.name
    - buildhost.sandbox._common.limits
    - buildhost.sandbox._common.files_on
  options:
    src:
      description:
        - A file or directory in the sandbox, at most 128 directories deep. A relative path is under C(/work/repo).
        - With a trailing slash, a directory's contents are fetched instead of the directory.
        - If it is a link, it must lead to somewhere in the workspace. A path on a tmpfs, such as C(/tmp), is refused.
      type: str
      required: true
    dest:
      description:
        - Where it goes, on the machine that O(files_on) names. Missing directories are made.
        - A file goes into O(dest) if that is a directory or ends in a slash, and otherwise takes its name.
      type: path
      required: true
    timeout:
      description: The wall-clock limit of the fetch.
      type: raw
      default: 10m
  attributes:
    check_mode:
      support: partial
      details: Checks that O(dest) can be written, reads nothing, and reports a change.
    diff_mode:
      support: none
    idempotent:
      support: full
  seealso:
    - module: buildhost.sandbox.sandbox_copy

EXAMPLES: |
  - name: Fetch what a build left in out/
    buildhost.sandbox.sandbox_fetch:
      name: job-42
      src: out/
      dest: ~/artifacts/job-42
      max_size: 500m

RETURN:
  # The rest is written by dev/sync_returns.py. Edit dev/returns.yml instead.
  files:
    description: How many files and links were fetched, also those that the host already had.
    returned: always
    type: int
  bytes:
    description: How much they hold.
    returned: always
    type: int
  refused:
    description: The first 1000 things that the fetch left out, as C(path) and C(reason).
    returned: always
    type: list
    elements: dict
  refused_count:
    description: How many there are in all.
    returned: always
    type: int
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
