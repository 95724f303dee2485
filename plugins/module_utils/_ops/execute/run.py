# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs one command in a sandbox. Unless the command is seen to end, all the sandbox's containers are stopped."""

from __future__ import annotations

import posixpath
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from ..._engine.deadline import Deadline
from ..._engine.demultiplexer import STDERR, STDOUT
from ..._engine.engine import Engine
from ..._model import lease
from ..._model.command import Command
from ..._model.counters import Counters, Usage
from ..._model.errors import (
    CANCELLED_CODE,
    TIMEOUT_CODE,
    Cancelled,
    EngineError,
    PreconditionFailed,
    Refused,
    SandboxError,
    SandboxRemoved,
    TimedOut,
    Unreachable,
)
from ..._model.labels import USER_NAME_LABEL, LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import KILLED, Container, ExecState
from ..._model.sandbox import SandboxContainers
from ..._text.display import one_line
from ..._text.masking import mask_long_values
from ..common import lifecycle
from ..common.gone import is_removed, noticing_removal
from ..common.inventory import predict_use, require_containers
from ..common.users import account, user_name
from ..common.watchdog import watchdog
from . import diagnosis, meter
from .grace import Grace
from .output import CommandOutput

_LEAST_TIME_TO_FIND = 5  # A very short timeout is meant for the command, not for finding its sandbox.


@dataclass
class ExecResult:
    rc: int | None = None
    stdout: str = ""
    stderr: str = ""
    stdout_bytes: int = 0
    stderr_bytes: int = 0
    truncated: bool = False
    timed_out: bool = False
    stopped: bool = False
    restarted: bool = False
    duration: float = 0.0
    usage: Usage = field(default_factory=Usage)
    ends: dict[str, str] = field(default_factory=dict, repr=False)  # Of a failed command's streams, for the message.
    log_is_incomplete: bool = field(default=False, repr=False)


def execute(
    engine: Engine,
    keys: LabelKeys,
    name: str,
    command: Command,
    *,
    start: bool = False,
    restart: bool = False,
    check_mode: bool = False,
) -> Outcome[ExecResult]:
    """The command's deadline starts when the command does. Finding the sandbox gets as long again."""
    time_to_find = max(command.timeout, _LEAST_TIME_TO_FIND)
    engine, outcome = engine.next_phase(time_to_find), Outcome(ExecResult())
    with outcome.catching(verified_by=PreconditionFailed):
        if check_mode:
            outcome.include(predict_use(engine, keys, name))
            return outcome
        found = find_sandbox(engine, keys, name, start=start)
        outcome.include(found)
        if outcome.has_errors:
            return outcome
        containers = found.value
        try:
            # A start has waited for the services on a clock of its own.
            ran = run_command(engine.next_phase(time_to_find), keys, containers, command, restart=restart)
        except Cancelled:
            if found.changed:
                outcome.include(lifecycle.stop(engine, containers.to_stop()))
            raise
        outcome.include(ran)
        outcome.value = ran.value
        outcome.problems += diagnosis.quote_output(
            ran.value.ends, _sensitive(containers.main, command), command.known_secrets
        )
    if outcome.cancelled:
        outcome.value.rc = CANCELLED_CODE
    return outcome


def find_sandbox(engine: Engine, keys: LabelKeys, name: str, *, start: bool) -> Outcome[SandboxContainers]:
    found = Outcome(require_containers(engine, keys, name))
    main = found.value.main
    if start and not main.alive and not lease.has_expired(keys.expiry(main.labels)):
        if main.resource.never_started and keys.settings in main.labels:  # Only a create makes all of the checks.
            raise PreconditionFailed(f"The create of sandbox {name} has not finished. sandbox_create finishes it.")
        found.value = found.value.as_running(keys)
        with stopping_watchdog(engine, found.value):
            found.include(lifecycle.restart(engine, keys, found.value))
    return found


def run_command(
    engine: Engine,
    keys: LabelKeys,
    containers: SandboxContainers,
    command: Command,
    *,
    restart: bool = False,
    has_watchdog: bool = False,
) -> Outcome[ExecResult]:
    """It raises only before the command can have started. One `stopping_watchdog` can serve many commands."""
    require_running(keys, containers.main)
    with noticing_removal(engine, containers.main):
        user = command.user or containers.main.labels.get(keys.user)
        has_proxy = bool(keys.stored_settings(containers.main.labels).get("allow"))
        user = account(engine, containers.main.resource, user, has_proxy=has_proxy).for_exec if user else ""
        exec_id = _create_exec(engine, containers.main, command, user)
    run = _CommandRun(engine, keys, containers, command)
    with nullcontext() if has_watchdog else stopping_watchdog(engine, containers):
        return run.until_over(exec_id, user, restart)


def stopping_watchdog(engine: Engine, containers: SandboxContainers) -> AbstractContextManager[None]:
    return watchdog(engine, lambda: lifecycle.stop(engine, containers.to_stop()))


def _sensitive(main: Container, command: Command) -> list[str]:
    return [*command.sensitive_values(), *(value for key, value in main.env.items() if key not in ("PATH", "HOME"))]


def require_running(keys: LabelKeys, main: Container) -> None:
    name = main.labels[keys.id]
    if lease.has_expired(keys.expiry(main.labels)):
        raise PreconditionFailed(
            f"Sandbox {name} has expired: its lease ended at {one_line(main.labels[keys.expires])}."
        )
    if main.state == "paused":
        raise PreconditionFailed(f"Sandbox {name} is paused. Unpause it, or destroy it.")
    if main.state != "running":
        raise PreconditionFailed(
            f"Sandbox {name} is stopped (state: {one_line(main.state)}). "
            "sandbox_create starts it again, and so does start: true."
        )


def _create_exec(engine: Engine, main: Container, command: Command, user: str) -> str:
    env = lease.held_back(main.env)
    if command.user and main.env.get("USER", "") == main.labels.get(USER_NAME_LABEL):  # Which is not this user's.
        env["USER"] = user_name(engine, main.resource, user)
    return engine.create_exec(
        main.resource,
        command.argv,
        env={**env, **command.env, **command.secrets},
        user=user,
        workdir=posixpath.join(main.workdir, command.chdir) if command.chdir else main.workdir,
        stdin=command.stdin is not None,
    )


class _CommandRun:
    def __init__(self, engine: Engine, keys: LabelKeys, containers: SandboxContainers, command: Command) -> None:
        self.engine = engine
        self.keys = keys
        self.containers = containers
        self.command = command
        self.outcome = Outcome(ExecResult(), changed=True)
        self.output = CommandOutput(command, containers.main.labels[keys.id])
        self.counters_before = Counters() if command.reader else meter.read_counters(engine, containers.main)
        self.began = time.time()

    def until_over(self, exec_id: str, user: str, restart: bool) -> Outcome[ExecResult]:
        outcome, command, deadline = self.outcome, self.command, Deadline(self.command.timeout)
        phase = self.engine.next_phase(command.timeout + command.stop_grace)
        grace = Grace(phase, self.containers.main.resource, user, command.timeout, command.stop_grace)
        self.output.begin()
        try:
            try:
                with noticing_removal(self.engine, self.containers.main), grace:
                    state = self._wait(phase, exec_id)
            finally:
                self._note_output()
        except SandboxRemoved as error:
            outcome.record(error)
            outcome.include(lifecycle.stop(self.engine, self.containers.to_stop()))  # A helper may be left.
        except SandboxError as error:
            if isinstance(error, TimedOut) and error.op == "start-exec" and deadline.passed():
                self._note_timeout()
            else:
                self._note_interruption(error)
            self._contain(restart)
        else:
            outcome.verified = True
            if grace.has_begun:  # However it has ended, that was too late.
                self._note_timeout()
                self._contain(restart)
            elif state:
                self._note_exit(state)
        if self.output.lines and outcome.value.rc:
            outcome.problems += diagnosis.failed_line(command, self.output.lines.number)
        elif self.output.lines and outcome.value.rc == 0:
            outcome.warnings += diagnosis.skipped_lines(command, self.output.lines.number)
        outcome.warnings += grace.warnings
        self.output.end(self._ending(), outcome.value.duration, passed=not outcome.failed)
        if outcome.value.rc != 0 and outcome.changed:
            outcome.value.ends = {
                "stdout": self.output.captures[STDOUT].end(),
                "stderr": self.output.captures[STDERR].end(),
            }
        if self.output.log:
            problems, warnings = self.output.log.close()
            outcome.value.log_is_incomplete = bool(problems)
            outcome.problems += problems
            outcome.warnings += warnings
        return outcome

    def _ending(self) -> str:
        result = self.outcome.value
        if result.timed_out or self.outcome.cancelled:
            return "timed out" if result.timed_out else "cancelled"
        return "no exit code" if result.rc is None else f"exit code {result.rc}"

    def _wait(self, phase: Engine, exec_id: str) -> ExecState | None:
        """How the command ended, or None if the engine refused to start it. It raises if that is not known."""
        container = self.containers.main.resource
        try:
            phase.run_exec(container, exec_id, self.command.stdin, self.command.reader or self.output.add)
        except Refused as refusal:
            self._confirm_refusal(refusal, exec_id)
            return None
        state = self.engine.next_phase().inspect_exec(container, exec_id)
        if state.code is None:
            raise Unreachable("start-exec", container.name, "the output ended, but the command was not seen to end")
        return state

    def _confirm_refusal(self, refusal: Refused, exec_id: str) -> None:
        engine, container = self.engine.next_phase(), self.containers.main.resource
        try:
            state = engine.inspect_exec(container, exec_id)
        except Refused:  # An engine forgets the commands of a container that has stopped.
            if engine.inspect(container).alive:
                raise
            state = ExecState(running=False, code=None, launched=False)
        if state.running:  # The refusal came from something in front of the engine.
            raise refusal
        words = mask_long_values(
            self.command.known_secrets.mask(refusal.message), _sensitive(self.containers.main, self.command)
        )
        self.outcome.record(Refused(refusal.op, refusal.ref, refusal.code, words))
        self.outcome.changed = state.code is not None

    def _note_exit(self, state: ExecState) -> None:
        outcome, result, main = self.outcome, self.outcome.value, self.containers.main
        if not state.launched and not diagnosis.is_wrong_command(
            words := "".join(each.end() for each in self.output.captures.values())
        ):
            outcome.value, outcome.changed = ExecResult(), False
            words = mask_long_values(words, _sensitive(main, self.command))
            outcome.record(Refused("start-exec", main.name, 500, f"the command was not started: {words}"))
            return
        result.rc, is_metered = state.code, not self.command.reader
        limits = self._note_counters(meter.read_counters(self.engine, main)) if is_metered else []
        if state.code == KILLED and is_removed(self.engine, main):
            outcome.record(SandboxRemoved())
        elif state.code:
            if is_metered and state.launched:
                limits += diagnosis.full_file_systems(self.engine, main, self.keys.disk_limit(main.labels))
            outcome.problems.append(
                diagnosis.why_it_exited(self.engine, self.keys, main, state.code, self.began, limits)
            )
            outcome.problems += diagnosis.root_hint(
                self.command.user, main.labels.get(self.keys.user), self.output.captures[STDERR].end()
            )

    def _note_counters(self, now: Counters) -> list[str]:
        """Returns the limits that were hit."""
        self.outcome.value.usage = now.usage_since(self.counters_before)
        return diagnosis.limits_hit(self.containers.main, self.counters_before, now)

    def _note_output(self) -> None:
        self.output.flush()
        result, totals = self.outcome.value, self.output.totals
        out, err = self.output.captures[STDOUT], self.output.captures[STDERR]
        ends = "\r\n" if self.command.strip_empty_ends else ""
        result.duration = round(time.time() - self.began, 3)
        result.stdout, result.stdout_bytes = out.text().rstrip(ends), totals[STDOUT]
        result.stderr, result.stderr_bytes = err.text().rstrip(ends), totals[STDERR]
        result.truncated = out.truncated or err.truncated

    def _note_timeout(self) -> None:
        self.outcome.value.rc, self.outcome.value.timed_out = TIMEOUT_CODE, True
        self.outcome.problems.append(f"The command timed out after {round(self.command.timeout, 2):g} s.")

    def _note_interruption(self, error: SandboxError) -> None:
        outcome = self.outcome
        if isinstance(error, Cancelled):
            outcome.value.rc = CANCELLED_CODE
        elif isinstance(error, EngineError):
            outcome.problems.append("Contact with the command was lost, so its exit code is unknown.")
        outcome.record(error)

    def _contain(self, restart: bool) -> None:
        outcome, result = self.outcome, self.outcome.value
        # Only from the host, since the stop must not wait for a call.
        outcome.problems += self._note_counters(meter.counters_from_host(self.containers.main))
        outcome.include(lifecycle.stop(self.engine, self.containers.to_stop()))
        result.stopped = not outcome.remaining
        expired = lease.has_expired(self.keys.expiry(self.containers.main.labels))
        if outcome.remaining:
            outcome.problems.append("The sandbox was NOT seen to stop: the command may still be running.")
        # A request to start the command that is still on its way would run it in the restarted sandbox.
        elif restart and result.rc is not None and not expired and not self.engine.settle("start-exec"):
            again = lifecycle.restart(self.engine, self.keys, self.containers)
            result.restarted = not again.failed
            outcome.problems.append(
                f"The sandbox was stopped{', but did not start' if again.failed else ' and started'} again."
            )
            outcome.include(again)
        else:
            outcome.problems.append("The sandbox was stopped.")
