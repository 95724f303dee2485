---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_exec
  version_added: 0.1.0
  short_description: Run a command in a sandbox, with a timeout
  description:
    - Runs one command in the sandbox's container. The task fails unless the command exits with code 0. It also fails if
      the kernel kills a process for memory, or the sandbox is stopped for disk space.
    - If the command times out or the task is cancelled, the module stops the container and verifies the stop. This ends
      every process that the command started. If the command exits by itself, the container and its background processes
      keep running.
    - A stop covers the sandbox's sidecars too, and one that is not seen to stop is in RV(remaining). A restart starts
      those that were running.
    - SIGINT, SIGTERM, SIGHUP, the task keyword C(timeout) and losing the controller all cancel the task. If the module
      is killed, for example when C(async) runs out, a watchdog process stops the container.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.name
    - buildhost.sandbox._common.command
    - buildhost.sandbox._common.live
  options:
    timeout:
      description:
        - The command's timeout, counted from when the command starts. Finding the sandbox beforehand has a separate
          timeout of the same length, but at least 5s.
      type: raw
      default: 30m
    start:
      description:
        - Start the sandbox first if it is stopped, for example to debug a failed job that was kept. The sandbox then
          keeps running until its lease (C(ttl)) expires.
      type: bool
      default: false
    on_timeout:
      description: What to do with the container after a timeout or a cancellation.
      type: str
      choices:
        stop: Stop the container, and verify that it has stopped.
        restart:
          Stop the container, verify the stop, and start it again unless its lease has expired. The restart keeps
          volumes and empties C(/tmp).
      default: stop
  attributes:
    check_mode:
      support: partial
      details:
        Looks up the sandbox, runs nothing, and reports a change with a null RV(rc). A missing sandbox is not an error.
    diff_mode:
      support: none
    idempotent:
      support: none
  notes:
    - Redirect the output of background processes. If a background process keeps stdout or stderr open, Docker waits two
      seconds for it.
    - If the command fails, C(msg) shows the end of its output. There, as in RV(stdout), RV(stderr) and the log,
      only O(secrets) are masked.
    - Option values are never written to the build host's system log.
    - Limits are detected from the kernel's counters, never from the output. A full file system is missed if the command
      deletes its half-written file before it ends. The engine cannot tell a signal from an exit with the same code.
    - If the sandbox has C(docker), this module does not notice that the inner engine has ended, or that an inner
      container was killed for memory. M(buildhost.sandbox.sandbox_run) does.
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
      - The command's exit code, V(124) after a timeout, V(130) after a cancellation, or null if no exit code is known.
      - ansible-core 2.22 drops a null C(rc) from a task's result, so test it as C(result.rc | default(none)).
    returned: always
    type: int
  stdout:
    description: The command's standard output. Bytes that are not valid UTF-8 become U+FFFD.
    returned: always
    type: str
  stderr:
    description: The command's standard error. Bytes that are not valid UTF-8 become U+FFFD.
    returned: always
    type: str
  stdout_bytes:
    description: The number of bytes that the command wrote to standard output, including any that were cut.
    returned: always
    type: int
  stderr_bytes:
    description: The number of bytes that the command wrote to standard error, including any that were cut.
    returned: always
    type: int
  truncated:
    description: Whether RV(stdout) or RV(stderr) was cut to fit O(max_output).
    returned: always
    type: bool
  timed_out:
    description: Whether the command timed out. False if the command exited with code 124 by itself.
    returned: always
    type: bool
  stopped:
    description: Whether the task stopped the container and verified the stop.
    returned: always
    type: bool
  restarted:
    description: Whether the task started the container again because of O(on_timeout=restart).
    returned: always
    type: bool
  duration:
    description: How long the command ran, in seconds.
    returned: always
    type: float
  usage:
    description:
      - C(cpu_seconds) is the CPU time that the whole sandbox used while the command ran.
      - C(peak_memory) is the sandbox's highest memory use since it started, in bytes. It includes files in C(/tmp), and
        the page cache, which the kernel would drop at the memory limit. A C(memory) limit of this size is therefore
        enough, and a lower limit may also work.
      - C(disk) is the most that the sandbox was measured to have on the engine's disk, in bytes. It is a lower bound,
        and null if nothing was measured. A module that is not root on the engine's machine measures only when a limit
        may be near.
      - The other two values are null if the kernel does not report them. For example, C(peak_memory) is null on cgroup
        v2 before Linux 5.19. Both are null after a timeout if the engine and the module run on different machines.
    returned: always
    type: dict
  # The rest is written by dev/sync_returns.py. Edit dev/returns.yml instead.
  disk_enforcement:
    description:
      - V(quota) if the kernel shows a quota of C(disk) on the workspace, or V(measured) if only measuring limits the
        sandbox. Null if the task ended before that was known.
    returned: always
    type: str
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
