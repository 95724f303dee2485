---
- name: Let a container start with Docker's init, which the policy refuses under its usual type
  ansible.builtin.file:
    path: /usr/bin/docker-init
    setype: container_file_t

- name: Read whether the policy lets a container's root use its capabilities
  ansible.builtin.command: getsebool container_use_host_all_caps
  register: __sandbox_host_boolean
  check_mode: false
  changed_when: false

- name: Let it, for a writable system
  ansible.builtin.command: setsebool -P container_use_host_all_caps on
  changed_when: true
  when: not __sandbox_host_boolean.stdout.endswith('on')
