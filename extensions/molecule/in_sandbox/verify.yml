---
- name: Verify
  hosts: sandboxes
  gather_facts: false
  tasks:
    - name: Run the program that the role has installed
      become: true
      become_user: greeter
      ansible.builtin.command: ~/bin/greet
      register: greeting
      changed_when: false
      failed_when: greeting.stdout != 'Hello, Zoë, from greeter'

    - name: Check that its user owns it
      ansible.builtin.stat:
        path: /home/greeter/bin/greet
      register: program
      failed_when: program.stat.pw_name | default('') != 'greeter'
