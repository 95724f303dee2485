---
# With an engine of your own, leave out this import and docker_host.
- name: Start a private engine
  ansible.builtin.import_playbook: ../shared/create.yml

- name: Find the engine
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the inventory again, which now has its address
      ansible.builtin.meta: refresh_inventory

- name: Create
  hosts: sandboxes
  gather_facts: false
  tasks:
    - name: Make a sandbox for each host
      delegate_to: localhost
      buildhost.sandbox.sandbox_create:
        name: "{{ inventory_hostname }}"
        # This Debian has Python, and a package source of its own. For a mirror, add its name to the option allow.
        image: sandbox-test-apt:local
        read_only: false  # Root can install packages, and become works without sudo.
        ttl: 1h
        docker_host: "{{ ansible_sandbox_docker_host }}"
