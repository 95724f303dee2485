# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What the kernel says about a sandbox, read from inside it. An engine's inspect only repeats the request."""

from __future__ import annotations

import math
import re

from ..._base import units
from .container_spec import KEEPER_CAPABILITIES, ROOT_CAPABILITIES, ContainerSpec, Limits

_MARK = "kernel: "
DOCKER_INTERFACE = "docker-inside"  # It leads only to the engine inside, which has no other way out.
KEEPER_UID = 65533  # Commands never get this uid, so they can neither signal nor trace the lease keeper.

FIND_CGROUP = """cg=/sys/fs/cgroup
[ -r /proc/self/cgroup ] && while IFS=: read -r n x at; do
  [ "$n" = 0 ] && [ -f "$cg$at/cgroup.procs" ] && cg=$cg$at
done </proc/self/cgroup"""

# The script uses only shell builtins, so it needs nothing else from the image and starts no process.
REPORT_SCRIPT = f"""
say() {{ echo "{_MARK}$*"; }}
{FIND_CGROUP}
for f in memory.max memory.swap.max pids.max cpu.max memory/memory.limit_in_bytes \\
  memory/memory.memsw.limit_in_bytes pids/pids.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us; do
  [ -r "$cg/$f" ] && read -r x <"$cg/$f" && say "${{f#*/}} $x"
done
while read -r n x at; do case $n in Uid:|CapPrm:) say "${{n%:}} $x";; esac; done </proc/1/status
for f in /proc/$$/status /proc/meminfo; do while read -r n x at; do
  case $n in Pid:|CapBnd:|NoNewPrivs:|MemTotal:|SwapTotal:) say "${{n%:}} $x";; esac
done <$f; done
[ -r /proc/self/uid_map ] && read -r n x at </proc/self/uid_map && [ "$n" = 0 ] && say "root_on_host $x"
while read -r x at n f x; do [ "$at" = / ] && say "root ${{f%%,*}}"; done </proc/self/mounts
[ -r /proc/net/route ] && while read -r n x; do
  case $n in Iface|lo|{DOCKER_INTERFACE}) ;; *) say "interface $n"; break;; esac
done </proc/net/route
[ -r /proc/net/if_inet6 ] && while read -r x x x x x n; do
  case $n in lo|{DOCKER_INTERFACE}) ;; *) say "interface $n"; break;; esac
done </proc/net/if_inet6
kill -s CONT $$ 2>/dev/null || say "signals refused"
read -r x </proc/version; say "version $x"
"""

_GVISOR = re.compile(r"gvisor|#1 SMP Sun Jan 10 15:06:54 PST 2016", re.IGNORECASE)  # gVisor fakes this date.
_NEEDS_CGROUPS = (
    "The engine needs the cgroup controllers memory, pids and cpu. A rootless engine gets them only on cgroup v2 "
    "with systemd: a user session (loginctl enable-linger), Delegate=yes on user@.service, and the systemd cgroup "
    "driver."
)
SIGNALS_REFUSED = (
    "On this host a command cannot signal its own children, so kill, timeout and stop_grace do not work in the "
    "sandbox. AppArmor causes that with Podman's runtime crun. Install runc, and set "
    'runtime = "runc" under [engine] in containers.conf, as the role sandbox_host does. Then make the sandbox anew.'
)


def capability_mask(capabilities: dict[str, int]) -> str:
    """Return the set as /proc/PID/status shows it."""
    return f"{sum(1 << bit for bit in capabilities.values()):016x}"


def without_report(output: str) -> str:
    return "\n".join(line for line in output.splitlines() if not line.startswith(_MARK))


class KernelReport:
    """The output of REPORT_SCRIPT. A setting that it does not show counts as not enforced."""

    def __init__(self, output: str) -> None:
        lines = (line.removeprefix(_MARK) for line in output.splitlines() if line.startswith(_MARK))
        self._facts = {key: value for key, _, value in (line.partition(" ") for line in lines)}
        self._is_gvisor = bool(_GVISOR.search(self._facts.get("version", "")))

    @property
    def is_complete(self) -> bool:
        return "version" in self._facts

    @property
    def interface(self) -> str | None:
        """An interface that leads out of the sandbox. None under gVisor, which still shows a disconnected one."""
        return None if self._is_gvisor else self._facts.get("interface")

    @property
    def refuses_signals(self) -> bool:
        """Whether the script could not signal itself. AppArmor judges by profile, so no other signal works either.

        The script sends a real signal, because AppArmor always allows signal 0.
        """
        return "signals" in self._facts

    @property
    def has_user_namespace(self) -> bool:
        """Whether root in the container is another user outside it."""
        return self._facts.get("root_on_host", "0") != "0"

    def can_swap(self, memory: int) -> bool:
        limited = self._number("memory.swap.max") == 0 or self._number("memory.memsw.limit_in_bytes") <= memory
        return not limited and not self._is_gvisor and self._number("SwapTotal") > 0

    def objection(
        self,
        wanted: ContainerSpec,
        *,
        networked: bool,
        has_keeper: bool = False,
        capabilities: dict[str, int] | None = None,
    ) -> str | None:
        """Return why the container is not as asked, or None if it is. `has_keeper` means a keeper's container."""
        capabilities = capabilities or ({} if wanted.read_only else ROOT_CAPABILITIES)
        limits = self._missing_limits(wanted.limits)
        hardening = self._missing_hardening(wanted, networked, has_keeper, capabilities)
        if not limits and not hardening:
            return None
        advice = [_NEEDS_CGROUPS] if limits else []
        advice += ["Check the engine's runtime and its default settings."] if hardening else []
        return " ".join([f"the kernel does not enforce {', '.join(limits + hardening)}.", *advice])

    def _missing_limits(self, wanted: Limits) -> list[str]:
        memory, cpus, pids = wanted
        # gVisor hides its cgroup, but takes its total memory from there.
        in_cgroup = self._number("memory.max", "memory.limit_in_bytes")
        most = self._number("MemTotal") * units.KIB if self._is_gvisor else in_cgroup
        holds = {f"the memory limit ({units.format_size(memory)})": most <= memory}
        if not self._is_gvisor:
            holds[f"the pids limit ({pids})"] = self._number("pids.max") <= pids
            holds[f"the cpus limit ({cpus:g})"] = self._cpus() < (cpus or 0) + 0.005
        return [limit for limit, held in holds.items() if not held]

    def _missing_hardening(
        self, wanted: ContainerSpec, networked: bool, has_keeper: bool, capabilities: dict[str, int]
    ) -> list[str]:
        facts, runtime, read_only = self._facts, wanted.runtime or "", wanted.read_only
        if has_keeper:
            is_kept = self._number("Uid") == 0 and self._has_just("CapPrm", KEEPER_CAPABILITIES)
        else:
            is_kept = self._number("Uid") == KEEPER_UID and self._number("Pid") != 1
        holds = {
            "a process namespace of its own, kept by the lease keeper's user": is_kept,
            "the dropped capabilities": self._has_just("CapBnd", capabilities),
            "no-new-privileges": self._is_gvisor or self._number("NoNewPrivs") == 1,
            f"the {'read-only' if read_only else 'writable'} root": facts.get("root") == ("ro" if read_only else "rw"),
            "network: none": networked or not self.interface,
            f"the runtime {runtime}": self._is_gvisor or not re.search("runsc|gvisor", runtime),
        }
        return [setting for setting, held in holds.items() if not held]

    def _has_just(self, key: str, capabilities: dict[str, int]) -> bool:
        return self._facts.get(key) == capability_mask(capabilities)

    def _cpus(self) -> float:
        quota, _, period = self._facts.get("cpu.max", "").partition(" ")
        quota, period = self._facts.get("cpu.cfs_quota_us", quota), self._facts.get("cpu.cfs_period_us", period)
        return int(quota) / int(period) if quota.isdecimal() and period.isdecimal() else math.inf

    def _number(self, *keys: str) -> float:
        """Return the lowest of these values. "max", -1 and a missing file all mean no limit, and give infinity."""
        values = (self._facts.get(key, "") for key in keys)
        return min((int(value) for value in values if value.isdecimal()), default=math.inf)
