---
__sandbox_reaper_program: /usr/local/sbin/{{ sandbox_reaper_name }}
__sandbox_reaper_units: /etc/systemd/system
