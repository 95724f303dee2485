---
- name: Make the directory for Podman's settings
  ansible.builtin.file:
    path: /etc/containers/containers.conf.d
    state: directory
    mode: "0755"

- name: Give Podman a runtime under which signals work
  ansible.builtin.copy:
    src: containers.conf
    dest: /etc/containers/containers.conf.d/50-buildhost-sandbox.conf
    mode: "0644"
  register: __sandbox_host_podman_settings

# Its containers run on. A rootless service is restarted in rootless.yml.
- name: Have a running service read them  # noqa: command-instead-of-module no-handler (the probe needs it now)
  ansible.builtin.command: systemctl try-restart podman.service
  changed_when: true
  when: __sandbox_host_podman_settings is changed and not sandbox_host_user
