---
- name: Run a job on each build host
  hosts: all
  gather_facts: false
  roles:
    - buildhost.sandbox.sandbox_build
