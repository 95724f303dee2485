---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_run
  version_added: 0.1.0
  author: The buildhost.sandbox maintainers
  short_description: Run a whole contained job in one task
  description:
    - Makes a sandbox, copies O(src) in, runs the O(steps), fetches the O(artifacts), and removes the sandbox, verified.
    - The first step that fails ends the job. Artifacts are fetched after that too, but not after a cancellation.
    - The teardown follows every ending, also those that skip Ansible's C(always). A watchdog does it if the module is killed.
    - A failed teardown fails a green job, and never hides a red one.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.create
    - buildhost.sandbox._common.exclude
    - buildhost.sandbox._common.limits
    - buildhost.sandbox._common.steps
  options:
    name:
      description: The sandbox's name. The default is a fresh one. That of an existing sandbox is refused.
      type: raw
    ttl:
      description: The lease. The default is O(timeout), plus 20m, plus ten times O(api_timeout).
      type: raw
    src:
      description: A directory on the build host, whose contents become C(/work/repo).
      type: path
    artifacts:
      description:
        - Up to 200 paths under C(/work/repo), not patterns, to fetch to the same paths under O(dest).
          They are treated as M(buildhost.sandbox.sandbox_fetch) treats them, after the sandbox has been stopped.
        - Each is a path, or a mapping with C(path) and C(optional). A missing one that is not optional fails a green job,
          and is a warning on a red one.
      type: list
      elements: raw
      default: []
    dest:
      description: The directory on the build host for O(artifacts). It is made if it is missing.
      type: path
    log_path:
      description: The C(log_path) of every step that has none of its own.
      type: path
    keep:
      description: Whether to leave the sandbox.
      type: str
      choices:
        never: Always remove it.
        on_failure: Leave that of a failed job stopped, for a look. That of a cancelled job is still removed.
      default: never
    timeout:
      description: From the create to the end of the last step. The fetch and the teardown after it get 10m each.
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
      Values under four characters are not masked. RV(steps) has the output as it was printed.

EXAMPLES: |
  - name: Build a project, and get its results
    buildhost.sandbox.sandbox_run:
      image: debian:12
      src: ~/project
      steps:
        - name: build
          command: sh build.sh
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
      - That of the last step that ran, V(124) after a deadline, V(130) after a cancellation, or null.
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
