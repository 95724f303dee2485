# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The first processes of a sandbox whose lease keeper has a container of its own.

Usually the keeper is the main container's own process, under a uid that no command gets. A root that can change its
uid could stop that process, so a sandbox with such a root has the keeper as PID 1 of a container of its own.

Nothing may ever be run in that container by an exec. Root can stop the runtime's process while it enters, and Docker
then cannot kill the container. As long as the keeper can be killed, its end frees every container that hangs so.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..._core.command import IDLE_NAME
from .kernel_report import FIND_CGROUP, REPORT_SCRIPT
from .lease import KEEPER_PATH, READY, time_left

# The kernel drops every signal that PID 1 has no handler for. PID 1 also has to reap orphans, which the kernel does for
# it if it ignores SIGCHLD. BusyBox cannot ignore that signal, so its shell waits, and reaps whenever a child ends.
_AS_PID_1 = f"""
if env --ignore-signal=CHLD sleep 0 2>/dev/null; then echo {READY}; exec env --ignore-signal=CHLD sleep "$left"; fi
if command -v bash >/dev/null; then exec bash -c 'trap "" CHLD; sleep 0; echo {READY}; exec sleep "$0"' "$left"; fi
[ -z "$( (read -t 1 x </dev/null) 2>&1)" ] || {{ echo "It has no bash, BusyBox or recent GNU env."; exit 1; }}
trap '' INT; trap : CHLD; read -r now x </proc/uptime; end=$((${{now%.*}} + left)); echo {READY}
while read -r now x </proc/uptime && [ "${{now%.*}}" -lt $end ]; do read -t 1 x || :; done
"""

# A container lasts as long as its first process. This one reads a stdin that stays open, and needs only the shell.
# Its new name keeps it clear of `pkill sh`.
IDLE_SCRIPT = f"""{REPORT_SCRIPT}
trap '' HUP INT QUIT TERM USR1 USR2; printf {IDLE_NAME} >/proc/$$/comm
echo {READY}; exec >/dev/null 2>&1; read -r x
"""


# An image's links can lead a volume to any place, and so lay forged files over the kernel's. Nothing is mounted later.
REQUIRE_KERNEL_FILES = f"""{FIND_CGROUP}
refuse() {{ echo "$1"; exit 1; }}
case $(command -v stat) in stat) ;; *) refuse "The helper image's BusyBox does not run its own programs.";; esac
for at in /dev /proc /sys /work; do [ ! -L $at ] || refuse "The image has a link at $at."; done
set -- /proc/meminfo /proc/net/ /proc/self/cgroup /proc/self/mounts /proc/self/status /proc/self/uid_map
for f in "$cg"/memory.* "$cg"/memory/memory.* "$cg"/pids.* "$cg"/pids/pids.* "$cg"/cpu.* "$cg"/cpu/cpu.*; do
  [ ! -e "$f" ] || set -- "$@" "$f"
done
for type in $(stat -f -c %t "$@" 2>/dev/null); do
  case $type in 9fa0|27e0eb|63677270) ;; *) refuse "The image lays a volume over the kernel's own files.";; esac
done
"""


def separate_keeper_command(expires: float) -> tuple[str, ...]:
    return "/bin/sh", "-c", REPORT_SCRIPT + time_left(expires) + _AS_PID_1


def ending_with_the_lease(command: Sequence[str], expires: float) -> tuple[str, ...]:
    """Wrap a sidecar's command so that it ends by itself. This needs no `date`, which a proxy's image may lack."""
    script = f"""while read -r name value; do [ "$name" != btime ] || boot=$value; done </proc/stat
read -r up x </proc/uptime; left=$(({int(expires)} - ${{boot:?}} - ${{up%.*}}))
(PATH=/usr/local/bin:{KEEPER_PATH}; command -v sleep >/dev/null || exit; sleep $left; kill -KILL $$) &
exec "$@"
"""
    return "/bin/sh", "-c", script, "sh", *command
