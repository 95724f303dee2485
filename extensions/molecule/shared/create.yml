---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the host (the first run installs Debian packages and builds an image, which takes minutes)
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.support.scenario_host, "{{ lookup('env', 'SCENARIO_HOST') }}"]
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
