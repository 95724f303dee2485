---
- name: Make a bare machine a build host
  ansible.builtin.import_playbook: buildhost.sandbox.host

- name: Compare the role's report with the engine
  hosts: build_hosts
  gather_facts: false
  become: true
  tasks:
    - name: Check that the report says whether root is mapped
      ansible.builtin.command: docker --host {{ sandbox_host_docker_host }} info
      register: info
      changed_when: false
      failed_when: sandbox_host_report.user_namespace is not sameas('userns' in info.stdout.split())
      when: sandbox_host_report is defined
