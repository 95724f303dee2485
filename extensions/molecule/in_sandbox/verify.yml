---
- name: Verify
  hosts: sandboxes
  gather_facts: false
  tasks:
    - name: Run the program that the role has installed
      ansible.builtin.command: ~/bin/greet
      register: greeting
      changed_when: false
      failed_when: greeting.stdout != 'Hello, Zoë, from sandbox'
