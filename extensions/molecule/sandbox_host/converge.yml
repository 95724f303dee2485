---
- name: Make a bare machine a build host
  ansible.builtin.import_playbook: buildhost.sandbox.host
