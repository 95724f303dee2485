---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_run
  version_added: 0.1.0
  author: The buildhost.sandbox maintainers
  short_description: Run a whole contained job in one task
  description:
    - Makes a sandbox, restores its O(cache), copies O(src) in, runs the O(steps), fetches the O(artifacts), saves the
      cache, and removes the sandbox, verified.
    - After a step has failed, only clean-up steps run. Artifacts are fetched then too, but not after a cancellation.
    - The teardown follows every ending, also those that skip Ansible's C(always). A watchdog does it if the module is killed.
    - A failed teardown fails a green job, and never hides a red one.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.create
    - buildhost.sandbox._common.exclude
    - buildhost.sandbox._common.limits
    - buildhost.sandbox._common.steps
    - buildhost.sandbox._common.files_on
    - buildhost.sandbox._common.live
  options:
    name:
      description: The sandbox's name. The default is a fresh one. That of an existing sandbox is refused.
      type: raw
    ttl:
      description: The lease. The default is O(timeout), plus 20m, plus ten times O(api_timeout).
      type: raw
    src:
      description: A directory whose contents become C(/work/repo). O(files_on) says where it is.
      type: path
    artifacts:
      description:
        - Up to 200 paths or patterns under C(/work/repo), to fetch to the same paths under O(dest).
          They are treated as M(buildhost.sandbox.sandbox_fetch) treats them, after the sandbox has been stopped.
        - In a pattern, C(*) and C(?) match within a name, also a leading dot, and C(**) stands for any number of
          directories. It does not look behind links. A path that exists as typed is taken as typed. No match counts as
          missing. The directory before the first wildcard is read whole, so name it as closely as you can.
        - Each is a path, or a mapping with C(path) and C(optional). A missing one that is not optional fails a green job,
          and is a warning on a red one.
      type: list
      elements: raw
      default: []
    dest:
      description: The directory for O(artifacts). It is made if it is missing.
      type: path
    log_path:
      description:
        - The C(log_path) of every step that has none of its own. A step begins there with its name, and ends with its
          exit code and its time.
        - With O(files_on=controller) it is on the controller, and its directory is made. A step's own stays on the host.
      type: path
    secrets:
      description: The C(secrets) of every step. Every secret of a job is masked in the output of all its steps.
      type: dict
    max_output:
      description: The C(max_output) of every step that has none of its own.
      type: raw
      default: 1MiB
    cache:
      description:
        - Up to 20 caches, kept in volumes on the engine. The job gets a private copy of each, before O(src) is copied in.
        - Without C(save), nothing that the job does reaches another job. A save is atomic, and replaces the last one.
        - A cache that cannot be restored or saved is a warning. The image needs C(cp), C(du), C(mv), C(mkdir), C(chmod)
          and C(rm) in C(/bin) or C(/usr/bin).
      type: list
      elements: dict
      default: []
      suboptions:
        key:
          description: Required. Any text of up to 512 bytes. Every job on the engine with this O(label_prefix) can read it.
          type: raw
        paths:
          description: Required. Up to 20 directories, below C(/work/repo) or C(~).
          type: list
          elements: str
        fallback_keys:
          description: Up to 20 whole keys, which are tried in order if C(key) has nothing.
          type: list
          elements: raw
          default: []
        save:
          description: Store the paths under C(key) after a green job. Set it for trusted code only.
          type: bool
          default: false
        max_size:
          description: A cache that takes more room on disk is not saved, with a warning.
          type: raw
          default: 10GiB
    keep:
      description: Whether to leave the sandbox.
      type: str
      choices:
        never: Always remove it.
        on_failure: If the job fails, stop the sandbox and keep it for debugging. A cancelled job's is still removed.
      default: never
    timeout:
      description: From the create to the end of the last step. After it, the fetch and the saves get 10m, and so does the teardown.
      type: raw
      default: 1h
  attributes:
    check_mode:
      support: partial
      details: Checks the options, the paths and the name, runs nothing, and reports a change.
    diff_mode:
      support: none
    idempotent:
      support: none
  notes:
    - The message of a failed step shows the end of its output, with values from C(env) and C(stdin) masked.
      Values under eight characters are not masked. In RV(steps) and the log, only C(secrets) are.
    - A background process must redirect its output, as in C(server >server.log 2>&1 &). The engine closes a step's
      streams when the step ends, and a process that then writes to them dies.

EXAMPLES: |
  - name: Build a project, and get its results
    buildhost.sandbox.sandbox_run:
      image: debian:12
      src: ~/project
      steps:
        - name: build
          script: sh build.sh
          timeout: 10m
      artifacts:
        - out
        - path: coverage.xml
          optional: true
      dest: ~/artifacts

RETURN:
  name:
    description: The sandbox's name. Null if the options were refused.
    returned: always
    type: str
  rc:
    description:
      - The exit code of the step that failed the job, V(0) if none did, V(124) after a deadline, V(130) after a cancellation, or null.
      - ansible-core 2.22 drops a null C(rc) from a task's result, so test it as C(result.rc | default(none)).
    returned: always
    type: int
  timed_out:
    description: Whether a step's deadline, or the job's, ended the job.
    returned: always
    type: bool
  steps:
    description: Each step that was begun, with its C(name) and all that M(buildhost.sandbox.sandbox_exec) returns.
    returned: always
    type: list
    elements: dict
  cache:
    description: For each entry of O(cache), its C(key), the key that it was C(restored_from) or null, and whether it was C(saved).
    returned: always
    type: list
    elements: dict
  egress:
    description:
      - Each destination that the job asked for through O(allow), as C(host), C(port), C(allowed) and C(count).
      - At most 200, the refused ones first. A tunnel, as for HTTPS, counts once. The names come from the build.
    returned: always
    type: list
    elements: dict
  dead_services:
    description: The names of the services that ended by themselves during the job. On a green job that is a warning.
    returned: always
    type: list
    elements: str
  usage:
    description: The sum of the steps' C(cpu_seconds), and the highest of their C(peak_memory). Services are not counted.
    returned: always
    type: dict
  kept:
    description: What O(keep=on_failure) left, as C(kind), C(id) and C(name).
    returned: always
    type: list
    elements: dict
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
