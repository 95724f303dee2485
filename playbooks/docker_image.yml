---
- name: Build the image that the option docker needs
  hosts: all
  gather_facts: false
  tasks:
    - name: Build it from the host's package sources
      ansible.builtin.include_role:
        name: buildhost.sandbox.sandbox_host
        tasks_from: docker_image
