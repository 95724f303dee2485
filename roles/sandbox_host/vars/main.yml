---
__sandbox_host_makes_image: "{{ sandbox_host_probe | bool and not sandbox_host_probe_image }}"
__sandbox_host_wanted: "{{ sandbox_host_packages + (['busybox-static'] if __sandbox_host_makes_image | bool else []) }}"

# Each step tries to pass a limit, because an engine accepts limits that its kernel does not enforce.
__sandbox_host_steps:
  - name: privileges
    shell: |
      fail() { echo "$1"; exit 1; }
      [ "$(id -u)" = 1000 ] || fail "Commands run as uid $(id -u), not 1000."
      grep -q '^CapBnd:[[:space:]]*0*$' /proc/self/status || fail "Capabilities are not dropped."
      grep -q '^NoNewPrivs:[[:space:]]*1$' /proc/self/status || fail "Commands can gain privileges."
      grep -q '^[^ ]* / [^ ]* ro[, ]' /proc/self/mounts || fail "The root file system is writable."
      for device in /sys/class/net/*/flags; do
        read -r flags < "$device" || fail "The network devices cannot be listed."
        [ "$device" = /sys/class/net/lo/flags ] || [ $((flags & 1)) = 0 ] || fail "A network is up: ${device%/*}."
      done
  - name: memory limit
    shell: |
      dd if=/dev/zero of=/dev/null bs=1048576 count=1 || exit
      if dd if=/dev/zero of=/dev/null bs=134217728 count=1; then
        echo "The memory limit does not hold: a command used 128MiB of the 32MiB allowed."
        exit 1
      fi
  - name: pids limit
    # A shell ends when it cannot fork, hence the subshell. Only built-in commands work after that.
    shell: |
      (n=0; while [ $((n += 1)) -le 64 ]; do sleep 300 > /dev/null 2>&1 & echo $! >> /tmp/pids; done)
      n=0
      while read -r pid; do kill -9 "$pid"; n=$((n + 1)); done < /tmp/pids
      [ "$n" -gt 0 ] || { echo "No process could be started."; exit 1; }
      [ "$n" -lt 32 ] || { echo "The pids limit does not hold: $n processes ran, of the 32 allowed."; exit 1; }
  - name: stop at a deadline
    shell: trap '' TERM INT HUP; sleep 300 & sleep 300
    timeout: 1s
