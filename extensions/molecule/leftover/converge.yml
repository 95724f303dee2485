---
- name: Prune, which has to fail
  ansible.builtin.import_playbook: buildhost.sandbox.prune
