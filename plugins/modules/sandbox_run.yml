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
    steps:
      description: The commands, in order. At most 200, with at most 256MiB of C(max_output) between them.
      type: list
      elements: dict
      required: true
      suboptions:
        name:
          description: What to call the step.
          type: str
          required: true
        timeout:
          description: The step's deadline. That of the job applies as well.
          type: raw
        network:
          description: Cut the network before this step, for the rest of the job.
          type: str
          choices: [none]
        argv:
          description: The command as a list of words. Quote one like V(3.10), which YAML would change. Give exactly one of C(argv), C(command) and C(shell).
          type: list
          elements: raw
        command:
          description: The command as a string, which is split as a shell would split it, and run without one.
          type: raw
        shell:
          description: A script for C(/bin/sh -c).
          type: raw
        chdir:
          description: Where to run the command. A relative path is under the sandbox's working directory, the default.
          type: str
        env:
          description:
            - Variables to add to the sandbox's own. At most 1000, each under 128KiB, and 1MiB in all.
            - Integers and booleans become V(4), V(true) and V(false). Quote any other value that is not a string.
          type: dict
        user:
          description:
            - Who runs the command, as a name or uid with an optional C(:group), in quotes. The default is the sandbox's user.
            - Uid 65533 keeps the lease and is refused.
          type: str
        stdin:
          description: Text for the command's input, at most 64MiB.
          type: raw
        stdin_add_newline:
          description: Add a newline to C(stdin).
          type: bool
          default: true
        strip_empty_ends:
          description: Strip line ends from the end of C(stdout) and C(stderr).
          type: bool
          default: true
        max_output:
          description:
            - How much of each stream to return, at most 64MiB.
            - Of a longer one, the first and the last half are kept, with a line between them that counts what was cut.
          type: raw
          default: 1MiB
        log_path:
          description:
            - A file on the build host to which both streams are appended as they come, for C(tail -f). Its mode is 0600.
            - Its directory must exist, and it must not be a link. The task fails if the log could not be written.
          type: path
        max_log:
          description: How much this command may add to the log.
          type: raw
          default: 1GiB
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
