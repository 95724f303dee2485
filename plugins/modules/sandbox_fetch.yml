---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_fetch
  version_added: 0.1.0
  short_description: Fetch a file or directory from a sandbox
  description:
    - Streams O(src) out of a running or stopped sandbox. The fetch overwrites files of the same name and removes
      nothing else.
    - Nothing is written outside O(dest). The module leaves out links that point outside O(dest) or to nothing in it,
      devices, FIFOs, and setuid and setgid bits. It lists them in RV(refused) and warns.
    - Fetched files belong to the user who runs the module or, with O(files_on=controller), the user who runs Ansible.
      That user can always read the files, and nobody else can write to them. Files keep their other mode bits, and
      their modification times to the second.
    - A failed fetch leaves O(dest) unchanged. During the fetch, the disk needs room for both the old and the new files.
    - A fetch from a running sandbox is not a snapshot. A file that shrinks fails the fetch. If O(src) is a single file,
      growth is a warning, and any other change to its size or time fails the fetch.
    - Podman ends an archive early where a file has vanished. So a running sandbox's directory is read twice there, and
      the fetch fails if the second read gets further. That misses files that vanish at the same place both times.
    - Fetches that share O(dest) take turns, and a rollback undoes only its own changes. This needs readable directories
      and C(flock).
    - If the module and its watchdog are both killed, a directory C(.sandbox-fetch-*) stays in O(dest) or its nearest
      parent. If it has a file C(journal), its numbered files are the only copies of the files that were replaced. Line
      N of the journal, counted from 0, is the path of file N.
    - Docker locks a container during a transfer, which delays a stop, so the transfer goes through a temporary
      container. If that cannot be created, as on a full disk, the sandbox must be stopped first. The sandbox itself is
      still locked for a path in the image's C(/etc) or outside the volumes of a writable system, and to diagnose a loop
      of links.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.name
    - buildhost.sandbox._common.limits
    - buildhost.sandbox._common.files_on
  options:
    src:
      description:
        - The file or directory in the sandbox, at most 128 directories deep. A relative path starts at C(/work/repo).
        - With a trailing slash, a directory's contents are fetched instead of the directory.
        - A fetched path may have 3072 characters.
        - If O(src) is a symbolic link, it must point into the workspace. A path on a tmpfs, such as C(/tmp), is
          refused.
      type: str
      required: true
    dest:
      description:
        - The destination, on the machine that O(files_on) names. Missing directories are created.
        - If O(dest) is a directory or ends in a slash, a file is fetched into it. Otherwise O(dest) is the file's new
          path.
      type: path
      required: true
    timeout:
      description: The wall-clock timeout for the fetch.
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
    description: The number of files and links fetched, including those that the destination already had.
    returned: always
    type: int
  bytes:
    description: The total size of the fetched files, in bytes.
    returned: always
    type: int
  refused:
    description: The first 1000 entries that the fetch left out, as C(path) and C(reason).
    returned: always
    type: list
    elements: dict
  refused_count:
    description: The total number of entries that the fetch left out.
    returned: always
    type: int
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
