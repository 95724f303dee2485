#!/bin/sh
# Starts a user's engine, now and at boot: start_rootless.sh USER UNIT [reload]. It prints "changed" if it did anything.
set -eu
user=$1 unit=$2 reload=${3:-}
uid=$(id -u -- "$user")

fail() { echo "$1" >&2; exit 1; }
as_user() { runuser --user "$user" -- env XDG_RUNTIME_DIR="/run/user/$uid" systemctl --user "$@"; }

for file in /etc/subuid /etc/subgid; do
    awk -F: -v name="$user" -v uid="$uid" '$1 == name || $1 == uid { ids += $3 } END { exit ids < 65536 }' $file ||
        fail "$user needs 65536 subordinate ids in $file. Give a free range with usermod --add-subuids and --add-subgids."
done

if [ ! -e "/var/lib/systemd/linger/$user" ]; then
    loginctl enable-linger "$user"
    echo changed
fi
# An earlier run may have written the delegation, and failed before it took effect.
controllers=/sys/fs/cgroup/user.slice/user-$uid.slice/user@$uid.service/cgroup.controllers
if [ -n "$reload" ] || ! grep -qsw cpuset "$controllers"; then
    systemctl daemon-reload
    if systemctl --quiet is-active "user@$uid.service"; then  # A restart would end all of the user's services.
        as_user daemon-reexec
        [ "$unit" != podman.socket ] || as_user try-restart podman.service
    fi
fi
systemctl start "user@$uid.service"
if ! as_user --quiet is-enabled "$unit" || ! as_user --quiet is-active "$unit"; then
    as_user enable --now "$unit" ||
        fail "$(journalctl --no-pager --output cat --lines 15 "_SYSTEMD_USER_UNIT=$unit" "_UID=$uid")"
    echo changed
fi
