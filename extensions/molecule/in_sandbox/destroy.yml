---
- name: Remove the sandboxes
  hosts: sandboxes
  gather_facts: false
  tasks:
    - name: Remove each host's sandbox
      delegate_to: localhost
      buildhost.sandbox.sandbox_destroy:
        name: "{{ inventory_hostname }}"
        docker_host: "{{ ansible_sandbox_docker_host }}"
      when: ansible_sandbox_docker_host is defined

# With an engine of your own, leave out this import, and docker_host and the condition above.
- name: Stop the private engine
  ansible.builtin.import_playbook: ../shared/destroy.yml
