# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Wraps the core's run of a command with its user and variables, its metering, its disk watch and its diagnosis."""

from __future__ import annotations

import posixpath
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ..._base import errors
from ..._base.text.display import one_line
from ..._core.command import Exec, NotStarted, run_or_stop
from ..._core.engine.engine import Engine
from ..._core.report.outcome import Outcome
from ..._core.resources import listing
from ..._core.resources.labels import USER_NAME_LABEL, LabelKeys
from ..._core.resources.objects import KILLED, Container, ExecState
from ..._core.resources.sandboxes import SandboxContainers
from ..._core.stop import stop_containers
from ..container import lease, meter
from ..container.accounts import account, login_variables
from ..container.config import command_path
from ..container.meter import Counters, increase, limits_hit, out_of_memory
from ..disk.watch import DiskWatch
from ..network.basics import added_to, refuse_proxy_user
from .command import Command, ExecResult, StopNotice, masked_engine_words
from .output import CommandOutput

# These are the words of runc, crun and gVisor for a command, directory or user that is missing or unusable.
# Any other failure to start is the engine's, as on a full disk.
_WRONG_COMMAND = re.compile(r'exec: "|executable|chdir|working directory|unable to find (user|group)')


class Site(NamedTuple):
    """Where a command runs."""

    keys: LabelKeys
    container: Container  # The command runs in this one. It is one of the sandbox's, but need not be the main one.
    sandbox: SandboxContainers
    disk: DiskWatch


def run_command(
    engine: Engine,
    site: Site,
    command: Command,
    counters: Counters | None = None,
    at_timeout: Callable[[], object] = lambda: None,
) -> Outcome[ExecResult]:
    """Run the command. This raises only before the command can have started.

    `counters` are from the end of the previous command, so that an OOM kill between two commands is seen too.
    `at_timeout` is called after a timeout, just before the stop.
    """
    require_running(site.keys, site.container)
    with listing.noticing_removal(engine, site.container):
        created = create_exec(engine, site.keys, site.container, command)
    return _CommandRun(engine, site, command, counters, at_timeout).run(created)


class _CommandRun:
    """The observer of `run_or_stop`."""

    def __init__(
        self, engine: Engine, site: Site, command: Command, counters: Counters | None, at_timeout: Callable[[], object]
    ) -> None:
        self.at_timeout = at_timeout
        self.engine = engine
        self.site = site
        self.command = command
        self.outcome = Outcome(ExecResult(disk_enforcement=site.disk.enforcement), changed=True)
        self.output = CommandOutput(command, site.container.labels[site.keys.id])
        self.counters_before = counters if counters and counters.oom_kills is not None else self._read_counters()
        self.began = time.time()

    def run(self, created: Exec) -> Outcome[ExecResult]:
        self.output.begin()
        if ending := run_or_stop(self.engine, created, self.site.sandbox, self, self.outcome):
            self._note_ending(ending)
        elif not self.outcome.has_error(errors.SandboxRemoved):
            self._note_stop()
        self.output.finish(self.outcome)
        return self.outcome

    def take_output(self, stream: int, data: memoryview) -> None:
        (self.command.reader or self.output.add)(stream, data)

    def check(self) -> None:
        self.site.disk.check()

    def end_output(self) -> None:
        self.output.fill_in(self.outcome.value, time.time() - self.began)

    def before_stop(self, cause: errors.SandboxError | None) -> None:
        outcome, result = self.outcome, self.outcome.value
        if cause is None:
            result.rc, result.timed_out = errors.TIMEOUT_CODE, True
            outcome.problems.append(f"The command timed out after {round(self.command.timeout, 2):g} s.")
            self.at_timeout()
        else:
            if isinstance(cause, (errors.Cancelled, errors.OutOfDisk)):
                result.rc = errors.CANCELLED_CODE if isinstance(cause, errors.Cancelled) else KILLED
            elif isinstance(cause, errors.EngineError):
                outcome.problems.append("Contact with the command was lost, so its exit code is unknown.")
            outcome.record(cause)
        if not isinstance(cause, errors.SandboxRemoved):
            # Only the host is asked, because the stop must not wait for a call.
            outcome.problems += self._note_counters(meter.counters_from_host(self.site.container))

    def _note_ending(self, ending: ExecState | NotStarted) -> None:
        outcome, command, container = self.outcome, self.command, self.site.container
        if isinstance(ending, NotStarted):
            refusal, outcome.changed = ending
            outcome.record(
                errors.Refused(
                    refusal.op, refusal.ref, refusal.code, masked_engine_words(refusal.message, container, command)
                )
            )
        elif not (ending.launched or _WRONG_COMMAND.search(words := "".join(self.output.ends().values()))):
            outcome.value, outcome.changed = ExecResult(), False
            words = f"the command was not started: {masked_engine_words(words, container, command)}"
            outcome.record(errors.Refused("start-exec", container.name, 500, words))
        else:
            self._note_exit(ending)
            if ending.code != KILLED:  # A kill may have ended the whole sandbox, which then cannot be measured.
                self._check_disk()
            elif container.joins and not outcome.is_cut_short:
                self._stop_if_container_ended()

    def _note_exit(self, state: ExecState) -> None:
        outcome, result, container = self.outcome, self.outcome.value, self.site.container
        result.rc, result.counters = state.code, self._read_counters()
        limits, stderr = self._note_counters(result.counters), self.output.ends()["stderr"]
        if state.code == KILLED and listing.is_removed(self.engine, container):
            outcome.record(errors.SandboxRemoved())
        elif state.code:
            from . import diagnosis

            if state.launched and not self.command.reader:
                limits += diagnosis.full_file_systems(
                    self.engine, container, self.site.keys.disk_limit(container.labels)
                )
                limits += diagnosis.file_too_large(container, state.code, stderr)
            keys, result.hit_a_limit = self.site.keys, bool(limits)
            outcome.problems.append(
                diagnosis.why_it_exited(self.engine, keys, container, state.code, self.began, limits)
            )
            ends = self.output.ends().values()
            outcome.problems += diagnosis.permission_hint(keys, container, self.command.user, state.code, ends)
            outcome.problems += diagnosis.network_hint(self.site.sandbox, keys, ends)
            outcome.problems += diagnosis.line_end_hint(self.engine, container, self.command.chdir, "\n".join(ends))
        elif result.out_of_memory or self._engine_saw_oom_kill(result.counters):
            result.out_of_memory = True
            outcome.problems.append(f"The command exited with code 0. {out_of_memory(container)}")
        else:
            outcome.warnings += limits

    def _read_counters(self) -> Counters:
        """Read the cgroup counters. The connection plugin runs many short commands, so it makes no call for them."""
        container = self.site.container
        return (
            meter.counters_from_host(container) if self.command.reader else meter.read_counters(self.engine, container)
        )

    def _note_counters(self, now: Counters) -> list[str]:
        """Put the usage in the result, and return a sentence for each limit that was hit."""
        result = self.outcome.value
        result.usage = replace(now.usage_since(self.counters_before), disk=self.site.disk.take_usage())
        result.out_of_memory = bool(increase(self.counters_before.oom_kills, now.oom_kills))
        return limits_hit(self.site.container, self.counters_before, now)

    def _engine_saw_oom_kill(self, now: Counters) -> bool:
        """Ask the engine about an OOM kill if the counters could not be read, as when memory or pids are used up."""
        has_gap = (self.counters_before.oom_kills is None) != (now.oom_kills is None)
        if not (has_gap and self.engine.traits.has_oom_events):
            return False
        with self.outcome.catching():
            return self.engine.next_phase().ran_out_of_memory(self.site.container.resource, self.began, 0.2)
        return False

    def _check_disk(self) -> None:
        usage = self.outcome.value.usage
        with self.outcome.catching():
            usage.disk = max(usage.disk or 0, self.site.disk.end_command(self.engine) or 0) or None
            self.site.disk.check()
        if self.outcome.has_error(errors.OutOfDisk):
            self._stop()

    def _stop_if_container_ended(self) -> None:
        """On Podman, commands can outlive a container that was in another's PID namespace."""
        with self.outcome.catching():
            now = listing.inspect_unless_gone(self.engine.next_phase(), self.site.container.resource)
            if now and not now.alive:
                self._stop()

    def _stop(self) -> None:
        self.outcome.conclude(stop_containers(self.engine, self.site.sandbox.to_stop()))
        self._note_stop()

    def _note_stop(self) -> None:
        outcome, result = self.outcome, self.outcome.value
        result.stopped, result.counters = not outcome.remaining, None
        result.stop_notice = StopNotice(result.stopped)
        outcome.problems.append(result.stop_notice)


def create_exec(engine: Engine, keys: LabelKeys, container: Container, command: Command) -> Exec:
    user, env = command.user or container.labels.get(keys.user, ""), lease.restored_variables(container.env)
    login = login_variables(keys, container)
    if command.user and container.env.get("USER", "") == container.labels.get(USER_NAME_LABEL):
        login.append("USER")  # The container's USER names its default user.
    if user:
        found = account(engine, container.resource, user, wants_login=bool(login))
        if keys.stored_settings(container.labels).get("allow"):
            refuse_proxy_user(user, found.uid)
        user = found.for_exec
        env.update({name: {"HOME": found.home, "USER": found.name}[name] for name in login})
    env = {**env, **command.defaults, **added_to(container.env, command.env), **command.secrets}
    exec_id = engine.create_exec(
        container.resource,
        command.argv,
        env={**env, "PATH": command_path(env, container.env)},
        user=user,
        workdir=posixpath.join(container.workdir, command.chdir) if command.chdir else container.workdir,
        stdin=command.stdin is not None,
    )
    return Exec(container, exec_id, user, command.stdin, command.timeout, command.stop_grace)


def require_running(keys: LabelKeys, main: Container) -> None:
    name = main.labels[keys.id]
    if lease.has_expired(keys.expiry(main.labels)):
        raise errors.PreconditionFailed(
            f"Sandbox {name} has expired: its lease ended at {one_line(main.labels[keys.expires])}."
        )
    if main.state == "paused":
        raise errors.PreconditionFailed(f"Sandbox {name} is paused. Unpause it, or destroy it.")
    if main.state != "running":
        raise errors.PreconditionFailed(
            f"Sandbox {name} is stopped (state: {one_line(main.state)}). "
            "sandbox_create starts it again, and so does start: true."
        )
