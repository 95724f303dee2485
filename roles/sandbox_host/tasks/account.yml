---
- name: Look up the uid of the engine's user
  ansible.builtin.command:
    argv: [id, -u, --, "{{ sandbox_host_user }}"]
  register: __sandbox_host_account
  changed_when: false
