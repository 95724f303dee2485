# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The shell scripts that save and restore a cache. They run in the workspace, with GNU's programs or BusyBox's."""

from __future__ import annotations

from ..._base.units import MIB
from ..._base.workspace import WORKSPACE
from ..._sandbox.container.lease import KEEPER_PATH

MOUNT = "/.sandbox-cache"
FILES = f"{MOUNT}/files"

# These are exit codes, besides 0. After any other, a restore may have left a part of the cache in the workspace.
NOTHING_THERE = 30
NOT_COPIED = 31

ABSENT = "absent:"  # A script always prints this, and on the same line the number of each path that it has not found.

_RESERVED_KIB = 5 * MIB
_RESERVED_INODES = 500_000

# The first argument of each script is a directory on the file system that the copy must not fill. The second is not
# empty if a path may be a link, as one that a pattern has matched may. It is then copied as a link.
_COMMON = f"""
set -e; export PATH={KEEPER_PATH} LC_ALL=C; cd {WORKSPACE}
disk=$1 links=$2; shift 2; inodes=0 kib=0 newest=0 absent=

refuse() {{ echo "$*"; exit {NOT_COPIED}; }}
is_gnu() {{ du --time --time-style=+%s /dev/null >/dev/null 2>&1; }}
is_dir() {{ [ -d "$1" ] && [ ! -L "$1" ]; }}
exists() {{ [ -e "$1" ] || [ -L "$1" ]; }}
is_there() {{ if [ -L "$1" ]; then [ "$links" ]; else [ -d "$1" ] || [ -f "$1" ]; fi; }}
require() {{ for program; do command -v $program >/dev/null || refuse "the image has no $program"; done; }}

# Prints the inodes and the KiB that a copy of the working directory takes, and the time of its newest file.
# GNU's cp keeps the holes of a sparse file, and BusyBox's fills them. Some images with GNU's programs have no find.
survey() {{
  if is_gnu; then
    du -ak --time --time-style=+%s . | cat -n | tail -n 1
  else
    find . -exec stat -c '%i %h %s %b %Y' {{}} + | awk '
      $2 == 1 || !seen[$1]++ {{ n++; kib += ($3 > 4096 && $3 > $4 * 512) ? int(($3 + 4095) / 4096) * 4 : $4 / 2 }}
      $5 > newest {{ newest = $5 }}
      END {{ if (n) printf "%.0f %.0f %.0f", n, kib, newest }}'
  fi
}}

# Adds a path to inodes, kib and newest.
measure() {{
  if is_dir "$1"; then set -- $(cd "$1" && survey 2>/dev/null)
  else set -- $(stat -c '%s %Y' "$1"); set -- 1 $((($1 + 4095) / 4096 * 4)) $2
  fi
  [ $# -ge 3 ] || refuse "its size could not be measured"
  inodes=$((inodes + $1)) kib=$((kib + $2)) newest=$(($3 > newest ? $3 : newest))
}}

# Takes a unit, how many are needed, the total, how many are free, and the largest reserve. Btrfs has no inode total.
require_above_reserve() {{
  reserve=$(($3 / 5 < $5 ? $3 / 5 : $5))
  room=$(($4 - (reserve < $4 / 2 ? reserve : $4 / 2)))
  [ $3 -eq 0 ] || [ $2 -le $room ] ||
    refuse "No space left for it on the engine's disk: it takes $2 $1, and $room are free above the reserve"
}}

require_room() {{
  figures=$(stat -f -c '%S %b %a %c %d' "$disk"); set -- $figures
  require_above_reserve KiB $kib $(($1 * $2 / 1024)) $(($1 * $3 / 1024)) {_RESERVED_KIB}
  require_above_reserve inodes $inodes $4 $5 {_RESERVED_INODES}
}}
"""

# The further arguments are max_size in KiB and in words, and the paths.
SAVE = f"""{_COMMON}
require cp mkdir stat sync
most=$1 limit=$2; shift 2; n=0
for path; do
  shift; n=$((n + 1))
  if is_there "$path"; then set -- "$@" "$path"; measure "$path"; else absent="$absent $n"; fi
done
echo "{ABSENT}$absent"
[ $# -gt 0 ] || exit {NOTHING_THERE}
[ $kib -le $most ] || refuse "it is larger than max_size ($limit)"
require_room
for path; do mkdir -p "{FILES}/${{path%/*}}"; cp -a "$path" "{FILES}/$path"; done
: >{FILES}/whole
# An old sync cannot be told which file system to write.
if sync -f /dev/null 2>/dev/null; then sync -f {FILES}; else sync; fi
"""

# The further arguments are the paths. All is copied aside before any of it is put in place, so that a copy that fails
# leaves no half of a cache. In the end the directory repo is dated in a later second than anything restored.
RESTORE = f"""{_COMMON}
require chmod cp date id mkdir mv rm sleep stat touch
[ -f {FILES}/whole ] || exit {NOTHING_THERE}

# Makes the tree $2 ready to take the tree $1: what both have as a directory is made writable, and clashes are removed.
make_way() {{
  [ $uid != 0 ] && [ -w "$2" ] || chmod u+rwx "$2"  # To BusyBox, root can write even without the capability.
  for new in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    old=$2/${{new##*/}}
    if ! exists "$new" || ! exists "$old"; then continue
    elif is_dir "$new" && is_dir "$old"; then make_way "$new" "$old"
    elif [ "$1" != "$2" ] && {{ [ -d "$new" ] || [ -d "$old" ] || [ -L "$old" ]; }}; then remove "$old"
    fi
  done
}}

# Unlike chmod -R, this changes no file's mode, which a hard link in the workspace would share.
remove() {{ rm -rf "$1" 2>/dev/null || {{ make_way "$1" "$1"; rm -rf "$1"; }}; }}

# Moves $1/$2 to $2, or lays it over what an earlier cache has put there. No link in the workspace is followed.
place() {{
  parent=${{2%%/*}} rest=${{2#*/}}/
  while [ -n "$rest" ] && is_dir "$parent/${{rest%%/*}}"; do parent=$parent/${{rest%%/*}} rest=${{rest#*/}}; done
  if [ -z "$rest" ] && is_dir "$1/$2"; then make_way "$1/$2" "$2"; cp -alf "$1/$2/." "$2"; return; fi
  [ "$rest" ] || parent=${{2%/*}} rest=${{2##*/}}
  top=$parent/${{rest%%/*}}
  parent_mode=$(stat -c %a "$parent"); top_mode=$(stat -c %a "$1/$top"); touch -r "$parent" $stamp
  chmod u+w "$parent"; ! is_dir "$1/$top" || chmod u+w "$1/$top"  # A directory has to be writable to be moved.
  ! exists "$top" || remove "$top"; mv "$1/$top" "$top"
  ! is_dir "$top" || chmod $top_mode "$top"; chmod $parent_mode "$parent"; touch -r $stamp "$parent"
}}

result={NOT_COPIED} asides=
trap 'for each in $asides; do remove $each; done; exit $result' EXIT
uid=$(id -u); now=$(date +%s); n=0
for path; do
  shift; n=$((n + 1))
  if is_there "{FILES}/$path"; then set -- "$@" "$path"; measure "{FILES}/$path"; else absent="$absent $n"; fi
done
echo "{ABSENT}$absent"
[ $# -gt 0 ] || {{ result={NOTHING_THERE}; exit; }}
require_room

# The home can be a volume of its own, and a move or a hard link has to stay within one.
name=.sandbox-restore-$now; asides="home/$name repo/$name" stamp=home/$name/time; mkdir $asides; n=0
for path; do
  n=$((n + 1)) aside=${{path%%/*}}/$name
  mkdir -p "$aside/$n/${{path%/*}}"; cp -a "{FILES}/$path" "$aside/$n/$path"
  # To make, a new parent directory would look like a target that is up to date.
  while path=${{path%/*}}; [ "$path" != "${{path%/*}}" ]; do touch -d @$((now - 1)) "$aside/$n/$path"; done
done
is_gnu || find $asides -type l -exec touch -h -d @$((now - 1)) {{}} +  # BusyBox's cp gives a link the present time.
if [ $newest -gt $now ]; then
  touch -d @$now $stamp; find $asides -newer $stamp -exec touch -h -d @$now {{}} +; newest=$now
fi

result=1 n=0
for path; do n=$((n + 1)); place ${{path%%/*}}/$name/$n "$path"; done
remove repo/$name
touch repo
while [ $(stat -c %Y repo) -le $newest ]; do sleep 1; touch repo; done
result=0
"""
