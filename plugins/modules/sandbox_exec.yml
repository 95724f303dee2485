---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_exec
  version_added: 0.1.0
  author: The buildhost.sandbox maintainers
  short_description: Run a command in a sandbox, under a deadline
  description:
    - Runs one command in the sandbox's container, and fails unless it exits with 0.
    - At the deadline, or when the task is cancelled, the container is stopped with no grace, and the stop is verified.
      That ends all that the command started. After any ordinary exit the container runs on, with its background processes.
    - SIGINT, SIGTERM, SIGHUP, the task keyword C(timeout) and a lost controller all cancel the task.
      If the module is killed, as when C(async) runs out, a watchdog stops the container.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.name
  options:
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
    timeout:
      description: The command's deadline, counted from its start. Finding the sandbox gets as long again, and 5s at least.
      type: raw
      default: 30m
    on_timeout:
      description: What follows a deadline or a cancellation.
      type: str
      choices:
        stop: Stop the container, and verify that.
        restart: The same, then start it again, unless its lease is over. Volumes survive that, C(/tmp) does not.
      default: stop
  attributes:
    check_mode:
      support: partial
      details: Looks for the sandbox, runs nothing, and reports a change with RV(rc) null. An absent sandbox is no error.
    diff_mode:
      support: none
    idempotent:
      support: none
  notes:
    - Redirect the output of a background process. Docker waits two seconds for one that keeps it open.
    - Values of O(env) and O(stdin) never reach the host's log or the task's message. The output is returned as printed.
  seealso:
    - module: buildhost.sandbox.sandbox_destroy

EXAMPLES: |
  - name: Run a script, for ten minutes at most
    buildhost.sandbox.sandbox_exec:
      name: job-42
      shell: mkdir -p out && echo "built with $JOBS jobs" > out/result.txt
      env:
        JOBS: 4
      timeout: 10m

  - name: Give a command some input, and get a fresh sandbox if it hangs
    buildhost.sandbox.sandbox_exec:
      name: job-42
      argv: [sort, -r]
      stdin: "a\nb"
      timeout: 30s
      on_timeout: restart
    register: sorted

RETURN:
  rc:
    description:
      - The exit code, V(124) after the deadline, V(130) after a cancellation, or null if there is none to tell.
      - ansible-core 2.22 drops a null C(rc) from a task's result, so test it as C(result.rc | default(none)).
    returned: always
    type: int
  stdout:
    description: The command's output. Bytes that are not UTF-8 become U+FFFD.
    returned: always
    type: str
  stderr:
    description: The command's error output, likewise.
    returned: always
    type: str
  stdout_bytes:
    description: How much the command wrote to its output, whatever was kept.
    returned: always
    type: int
  stderr_bytes:
    description: How much it wrote to its error output.
    returned: always
    type: int
  truncated:
    description: Whether O(max_output) cut either stream.
    returned: always
    type: bool
  timed_out:
    description: Whether the deadline ended the command. A command that exits with 124 by itself has not timed out.
    returned: always
    type: bool
  stopped:
    description: Whether the task stopped the container and saw it stopped.
    returned: always
    type: bool
  restarted:
    description: Whether O(on_timeout=restart) then started it again.
    returned: always
    type: bool
  duration:
    description: How long the command ran, in seconds.
    returned: always
    type: float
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
