---
- name: Install the reaper
  ansible.builtin.import_playbook: buildhost.sandbox.reaper
  vars:
    sandbox_reaper_interval: 2s
    sandbox_reaper_volume_grace: 0
