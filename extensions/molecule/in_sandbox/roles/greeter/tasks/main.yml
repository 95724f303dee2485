---
- name: Install the package
  become: true
  ansible.builtin.apt:
    name: hello
    update_cache: true

- name: Make the program's user
  become: true
  ansible.builtin.user:
    name: greeter

- name: Install the program as that user
  become: true
  become_user: greeter
  block:
    - name: Make the user's own bin directory
      ansible.builtin.file:
        path: ~/bin
        state: directory
        mode: "0755"

    - name: Install the program
      ansible.builtin.template:
        src: greet.j2
        dest: ~/bin/greet
        mode: "0755"
