---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the host and its engine
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.support.scenario_host, destroy]
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
        removes: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/host.lock"
