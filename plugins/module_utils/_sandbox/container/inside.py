# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Waits for a script of ours in a container, and asks the kernel about a sandbox's limits, processes and ports.

The scripts run the shell of a trusted image, with which only the root of a writable system can tamper, or else ours.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from ..._base import errors
from ..._base.text.capture import OutputCapture
from ..._base.text.display import one_line
from ..._base.units import MIB
from ..._core.engine.engine import Engine
from ..._core.resources.objects import Container, Resource
from . import lease
from .kernel_report import REPORT_SCRIPT, KernelReport, without_report

# Given groups of ports as arguments, the script first waits up to a second for one of each group to listen.
SURVEY_SCRIPT = f"""
PATH={lease.KEEPER_PATH}; tries=0
while :; do
  ports=' ' open=' '
  for file in /proc/net/tcp /proc/net/tcp6; do [ -r $file ] && while read -r x at x state x; do
    [ "$state" = 0A ] || continue
    ports="$ports$((0x${{at#*:}})) "
    case $at in *7F:*|*0000000001000000:*) ;; *) open="$open$((0x${{at#*:}})) ";; esac
  done <$file; done
  waiting=
  for group; do
    up=; for port in $group; do case $ports in *" $port "*) up=1;; esac; done; [ "$up" ] || waiting=1
  done
  [ "$waiting" ] && [ $((tries += 1)) -le 50 ] || break
  sleep 0.02 2>/dev/null || {{ sleep 1; tries=50; }}
done
echo "ports$ports"; echo "open$open"
read -r flags 2>/dev/null </sys/class/net/lo/flags && [ $((flags & 1)) = 0 ] && echo "loopback down"
for process in /proc/[0-9]*; do
  while read -r name state x; do [ "$name" != State: ] || break; done <$process/status && [ "$state" != Z ] &&
    while read -r line; do case $line in 0::*|*:pids:*) echo "cgroup $line";; esac; done <$process/cgroup
done 2>/dev/null
echo end
"""
_FIRST_POLL = 0.01
_LOG_LAG = 0.3  # A container's last output can reach its log after its exit is known.
_LAST_OUTPUT_READS = 5


class Survey(NamedTuple):
    ports: set[int]  # The TCP ports that listen.
    open_ports: set[int]  # Those of them that listen on more than a loopback address.
    cgroups: set[str]  # Those of the live processes. An engine names a cgroup after its container's id.
    loopback_down: bool

    def has_process_of(self, container_id: str) -> bool:
        return any(container_id in cgroup for cgroup in self.cgroups)

    def listens(self, groups: Iterable[Iterable[int]], *, openly: bool = False) -> bool:
        return all((self.open_ports if openly else self.ports).intersection(group) for group in groups)


def ask_kernel(engine: Engine, container: Container) -> KernelReport:
    output = run_as_keeper(engine, container, REPORT_SCRIPT)
    if not (report := KernelReport(output)).is_complete:
        raise _unreadable(container, "limits and network", output)
    return report


def survey(engine: Engine, main: Container, awaited_ports: Iterable[Iterable[int]] = ()) -> Survey:
    """Return the ports and processes of a sandbox, including those of the sidecars that share its namespaces."""
    output = run_as_keeper(engine, main, SURVEY_SCRIPT, *(" ".join(map(str, group)) for group in awaited_ports))
    lines = [line.split() for line in output.splitlines()]
    if lines[-1:] != [["end"]]:
        raise _unreadable(main, "processes and ports", output)

    def numbers(keyword: str) -> set[int]:
        return {int(word) for line in lines if line[:1] == [keyword] for word in line[1:] if word.isdecimal()}

    return Survey(
        numbers("ports"),
        numbers("open"),
        {line[-1] for line in lines if line[:1] == ["cgroup"]},
        ["loopback", "down"] in lines,
    )


def run_as_keeper(engine: Engine, container: Container, script: str, *arguments: str) -> str:
    engine, output = engine.within(engine.api_timeout), OutputCapture(4 * MIB)
    exec_id = engine.create_exec(
        container.resource, [*container.shell, script, "sh", *arguments], {}, lease.KEEPER_USER, "/", False
    )
    engine.run_exec(container.resource, exec_id, None, lambda _, data: output.add(data))
    return output.text()


def _unreadable(container: Container, what: str, output: str) -> errors.VerificationFailed:
    words = f"the sandbox's {what} could not be read from inside it: {output or 'no output'}"
    return errors.VerificationFailed("start-exec", container.name, 200, words)


def start_and_await(engine: Engine, container: Resource, subject: str, advice: str) -> tuple[Container, str]:
    """Return the running container and its output. With an init process, even a broken image starts."""
    engine.start(container)
    engine, wait = engine.within(engine.api_timeout), _FIRST_POLL
    while True:
        output = _output(engine, container)
        now = engine.inspect(container)
        if now.state == "created":
            words = "the engine said that it was started, but it was not"
            raise errors.VerificationFailed("start-container", container.name, 204, words)
        if not now.alive:
            words = _last_output(engine, container)
            if "operation not permitted" in words and engine.data_directory().startswith("/var/snap/"):
                raise errors.UnfitHost(
                    "This Docker is a snap, whose confinement refuses no-new-privileges, so no sandbox can start. "
                    "Replace it with the distribution's package."
                )
            if now.selinux_level and "docker-init" in words:
                raise errors.UnfitHost("SELinux does not let Docker's init run. The role sandbox_host sets that up.")
            raise errors.PreconditionFailed(
                f"{subject} exited at once, with code {now.exit_code}{words and ': ' + words}. {advice}"
            )
        if lease.READY in output:
            return now, output
        engine.pause(wait)
        wait = min(2 * wait, 0.5)


def whole_log(engine: Engine, container: Resource) -> str:
    output = OutputCapture(MIB)
    engine.read_log(container, lambda _, data: output.add(data))
    return output.text()


def _last_output(engine: Engine, container: Resource) -> str:
    for _ in range(_LAST_OUTPUT_READS):
        engine.pause(_LOG_LAG)
        # The whole log is read, as Podman 4's tail scrambles a line that was written in pieces, like a shell's errors.
        with suppress(errors.Refused):
            if words := one_line(without_report(whole_log(engine, container)).replace(lease.READY, "")):
                return words.removesuffix(".")
    return ""


def _output(engine: Engine, container: Resource) -> str:
    for _ in range(2):  # Podman 4 can fail to read the end of a log while it grows.
        with suppress(errors.Refused):
            return engine.logs(container)
        engine.pause(_LOG_LAG)
    try:
        return engine.logs(container)
    except errors.Refused:
        if engine.inspect(container).alive:
            raise
        return ""
