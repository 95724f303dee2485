# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs one command in a sandbox. Unless the command is seen to end, the container is stopped."""

from __future__ import annotations

import posixpath
import time
from typing import Any, NamedTuple

from .._runner.engine import Engine
from .._values import lease
from .._values.capture import Capture
from .._values.errors import (
    TIMEOUT_CODE,
    Cancelled,
    Refused,
    SandboxError,
    TimedOut,
    Unfit,
    Unreachable,
)
from .._values.frames import STDERR, STDOUT
from .._values.labels import Labels
from .._values.objects import Container
from .._values.report import Report
from .._values.scalars import assignments
from .._values.text import one_line
from . import power
from .diagnosis import quote_output, why_it_exited
from .inventory import the_container
from .logfile import LogFile
from .users import account
from .watchdog import watchdog

_NOT_LAUNCHED = (126, 127)
_LEAST_TIME_TO_FIND = 5  # A very short timeout is meant for the command, not for finding its sandbox.


class Command(NamedTuple):
    argv: list[str]
    chdir: str | None
    env: dict[str, str]
    user: str | None
    stdin: bytes | None
    strip_empty_ends: bool
    timeout: float
    max_output: int
    log_path: str | None
    max_log: int

    def secrets(self) -> list[str]:
        return [*self.env.values(), (self.stdin or b"").decode(errors="replace")]


def blank() -> Report:
    return Report(
        rc=None,
        stdout="",
        stderr="",
        stdout_bytes=0,
        stderr_bytes=0,
        truncated=False,
        timed_out=False,
        stopped=False,
        restarted=False,
        duration=0.0,
    )


def execute(
    engine: Engine, labels: Labels, name: str, command: Command, *, restart: bool = False, check_mode: bool = False
) -> Report:
    """The command's deadline starts when the command does. Finding the sandbox gets as long again."""
    engine = engine.next_phase(max(command.timeout, _LEAST_TIME_TO_FIND))
    report = blank()
    with report.catching():
        container = the_container(engine, labels, name, report, check_mode)
        if container and not check_mode:
            run_in(engine, labels, container, command, report, restart=restart)
            if report.values["rc"] in _NOT_LAUNCHED:  # The engine gives its reason as if the command had printed it.
                report.problems += quote_output(report, 2, [*command.secrets(), *_private(container.env)])
    return report


def run_in(
    engine: Engine, labels: Labels, container: Container, command: Command, report: Report, *, restart: bool = False
) -> None:
    _check_fit(labels, container)
    exec_id = engine.create_exec(container.thing(), _config(engine, labels, container, command))
    run = _Run(engine, labels, container, command, report)
    # The last call of a run ends within seven api_timeouts of the command's deadline.
    with watchdog(lambda: power.stop(engine, container.thing()), command.timeout + 8 * engine.api_timeout):
        run.until_over(exec_id, restart)


def _check_fit(labels: Labels, container: Container) -> None:
    name = container.labels[labels.id]
    if lease.is_over(labels.lease(container.labels)):
        raise Unfit(f"Sandbox {name} has expired: its lease ended at {one_line(container.labels[labels.expires])}.")
    if container.state == "paused":
        raise Unfit(f"Sandbox {name} is paused. Unpause it, or destroy it.")
    if container.state != "running":
        raise Unfit(f"Sandbox {name} is stopped (state: {one_line(container.state)}). sandbox_create starts it again.")


def _config(engine: Engine, labels: Labels, container: Container, command: Command) -> dict[str, Any]:
    user = command.user or container.labels.get(labels.user)
    return {
        "Cmd": command.argv,
        "Env": assignments({**lease.held_back(container.env), **command.env}),
        "User": account(engine, container.thing(), user).for_exec if user else "",
        "WorkingDir": posixpath.join(container.workdir, command.chdir) if command.chdir else container.workdir,
        "AttachStdin": command.stdin is not None,
    }


class _Run:
    def __init__(self, engine: Engine, labels: Labels, container: Container, command: Command, report: Report) -> None:
        self.engine = engine
        self.container = container
        self.command = command
        self.report = report
        self.labels = labels
        self.output = {STDOUT: Capture(command.max_output), STDERR: Capture(command.max_output)}
        self.log = LogFile(command.log_path, command.max_log) if command.log_path else None
        self.began = time.time()

    def until_over(self, exec_id: str, restart: bool) -> None:
        phase = self.engine.next_phase(self.command.timeout)
        self.report.changed = True
        try:
            try:
                code = self._wait(phase, exec_id)
            finally:
                self._note_output()
        except SandboxError as error:
            timed_out = isinstance(error, TimedOut) and error.op == "start-exec" and phase.deadline.passed()
            self._contain(error, timed_out, restart)
        else:
            self.report.values["rc"] = code
            self.report.verified = True
            if code:
                self.report.problems.append(why_it_exited(self.engine, self.labels, self.container, code, self.began))
        if self.log:
            self.log.close(self.report)

    def _wait(self, phase: Engine, exec_id: str) -> int | None:
        """The exit code, or None if the engine refused to start the command. It raises if that is not known."""
        container = self.container.thing()
        try:
            phase.run_exec(container, exec_id, self.command.stdin, self._take)
        except Refused as refusal:
            self.report.record(refusal)
            state = self.engine.next_phase().inspect_exec(container, exec_id)
            if state.running:  # The refusal came from something in front of the engine.
                raise
            self.report.changed = state.code is not None
            return None
        code = self.engine.next_phase().inspect_exec(container, exec_id).code
        if code is None:
            raise Unreachable("start-exec", container.name, "the output ended, but the command was not seen to end")
        return code

    def _take(self, stream: int, data: memoryview) -> None:
        self.output[stream].add(data)
        if self.log:
            self.log.add(data)

    def _note_output(self) -> None:
        values = self.report.values
        values["duration"] = round(time.time() - self.began, 3)
        for key, capture in (("stdout", self.output[STDOUT]), ("stderr", self.output[STDERR])):
            values[key] = capture.text().rstrip("\r\n" if self.command.strip_empty_ends else "")
            values[f"{key}_bytes"] = capture.total
            values["truncated"] |= capture.truncated

    def _contain(self, error: SandboxError, timed_out: bool, restart: bool) -> None:
        report, values = self.report, self.report.values
        if timed_out:
            values.update(rc=TIMEOUT_CODE, timed_out=True)
            report.problems.append(f"The command timed out after {round(self.command.timeout, 2):g} s.")
        elif isinstance(error, Cancelled):
            report.record(error)
        else:
            report.problems.append("Contact with the command was lost, so its exit code is unknown.")
            report.record(error)
        report.absorb(power.stop(self.engine, self.container.thing()))
        values["stopped"] = not report.remaining
        if report.remaining:
            report.problems.append("The sandbox was NOT seen to stop: the command may still be running.")
        elif restart and values["rc"] is not None and not lease.is_over(self.labels.lease(self.container.labels)):
            again = power.restart(self.engine, self.container)
            values["restarted"] = not again.failed
            report.problems.append(
                f"The sandbox was stopped{', but did not start' if again.failed else ' and started'} again."
            )
            report.absorb(again)
        else:
            report.problems.append("The sandbox was stopped.")


def _private(container_env: dict[str, str]) -> list[str]:
    return [value for name, value in container_env.items() if name not in ("PATH", "HOME")]
