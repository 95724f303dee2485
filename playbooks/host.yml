---
- name: Make build hosts
  hosts: all
  gather_facts: false
  become: true
  roles:
    - buildhost.sandbox.sandbox_host
