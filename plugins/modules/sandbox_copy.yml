---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_copy
  version_added: 0.1.0
  short_description: Copy a file or directory into a sandbox
  description:
    - Streams O(src) into a running or stopped sandbox. The copy overwrites files of the same name and removes nothing
      else.
    - Files keep their modes and modification times, and belong to the sandbox's user. Links are copied as links.
      Devices, FIFOs and sockets are skipped with a warning.
    - The module does not compare files first, so RV(changed) only means that data was sent. A failed copy may leave
      some of the files in the sandbox.
    - To verify the copy, the module looks up the last entry and the newest file in the sandbox. It does not read back
      the other files.
    - Docker locks a container during a transfer, which delays a stop, so the transfer goes through a temporary
      container. If that cannot be created, as on a full disk, the sandbox must be stopped first. The sandbox itself is
      still locked for a path outside the volumes of a writable system, and to diagnose a loop of links.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.name
    - buildhost.sandbox._common.exclude
    - buildhost.sandbox._common.files_on
  options:
    src:
      description:
        - The file or directory to copy, on the machine that O(files_on) names. It may be at most 128 directories deep.
        - With a trailing slash, a directory's contents are copied instead of the directory.
        - A git directory in it arrives without the logins in its configuration and logs, as in a job's C(src).
      type: path
      required: true
    dest:
      description:
        - The destination in the sandbox. A relative path starts at C(/work/repo). Missing directories are created.
        - If O(dest) is a directory or ends in a slash, a file is copied into it. Otherwise O(dest) is the file's new
          path.
        - A path on a tmpfs, such as C(/tmp), or on the read-only root file system is refused.
      type: str
      default: /work/repo/
    timeout:
      description: The wall-clock timeout for the copy.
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
    description: The total size of the copied files, in bytes.
    returned: always
    type: int
  # The rest is written by dev/sync_returns.py. Edit dev/returns.yml instead.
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
