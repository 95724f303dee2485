---
- name: Take the reaper out, while its unit is failing
  ansible.builtin.import_playbook: buildhost.sandbox.reaper
  vars:
    sandbox_reaper_state: absent
