---
- name: Set up the reaper
  hosts: all
  gather_facts: false
  become: true
  roles:
    - buildhost.sandbox.sandbox_reaper
