# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What the kernel shows, in the main container, of the helpers that share its processes and its network."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .lease import KEEPER_PATH

# With groups of ports as its arguments, it first waits up to a second for one of each group to listen.
SURVEY_SCRIPT = f"""
PATH={KEEPER_PATH}; tries=0
while :; do
  ports=' '
  for file in /proc/net/tcp /proc/net/tcp6; do [ -r $file ] && while read -r x at x state x; do
    [ "$state" = 0A ] && ports="$ports$((0x${{at#*:}})) "
  done <$file; done
  waiting=
  for group; do
    up=; for port in $group; do case $ports in *" $port "*) up=1;; esac; done; [ "$up" ] || waiting=1
  done
  [ "$waiting" ] && [ $((tries += 1)) -le 50 ] || break
  sleep 0.02 2>/dev/null || {{ sleep 1; tries=50; }}
done
echo "ports$ports"
read -r flags 2>/dev/null </sys/class/net/lo/flags && [ $((flags & 1)) = 0 ] && echo "loopback down"
for file in /proc/[0-9]*/status; do while read -r name value x; do
  case $name in State:) state=$value;; Uid:) echo "process $value $state"; break;; esac
done 2>/dev/null <$file; done 2>/dev/null
echo end
"""


class Survey(NamedTuple):
    ports: set[int]  # The TCP ports that listen.
    uids: set[int]  # Of the live processes.
    loopback_down: bool

    def listens(self, groups: Iterable[Iterable[int]]) -> bool:
        return all(self.ports.intersection(group) for group in groups)


def read_survey(output: str) -> Survey | None:
    """None if it is not whole."""
    lines = [line.split() for line in output.splitlines()]
    if lines[-1:] != [["end"]]:
        return None
    return Survey(
        {int(port) for line in lines if line[:1] == ["ports"] for port in line[1:]},
        {int(line[1]) for line in lines if len(line) == 3 and line[0] == "process" and line[2] != "Z"},
        ["loopback", "down"] in lines,
    )
