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
    - At the deadline, or when the task is cancelled, the container is stopped, and the stop is verified.
      That ends all that the command started. After any ordinary exit the container runs on, with its background processes.
    - SIGINT, SIGTERM, SIGHUP, the task keyword C(timeout) and a lost controller all cancel the task.
      If the module is killed, as when C(async) runs out, a watchdog stops the container.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.name
    - buildhost.sandbox._common.command
    - buildhost.sandbox._common.live
  options:
    timeout:
      description: The command's deadline, counted from its start. Finding the sandbox gets as long again, and 5s at least.
      type: raw
      default: 30m
    start:
      description: Start the sandbox first if it is stopped, as a kept job is. It then stays running, until its lease ends.
      type: bool
      default: false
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
    - The message of a failed command shows the end of its output, with values from O(env) and O(stdin) masked.
      Values under eight characters are not masked. In RV(stdout), RV(stderr) and the log, only O(secrets) are.
    - No option's value reaches the host's log.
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
  usage:
    description:
      - C(cpu_seconds) is the processor time that the whole sandbox used while the command ran.
      - C(peak_memory) is the most bytes that the sandbox has held since its start. It counts C(/tmp), and also cached
        files, which the kernel would drop at the limit. So a C(memory) of that size is enough, and less may be.
      - Each is null where the kernel does not tell. That includes C(peak_memory) on cgroup v2 before Linux 5.19, and
        both after a timeout if the engine is on another machine than the module.
    returned: always
    type: dict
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
