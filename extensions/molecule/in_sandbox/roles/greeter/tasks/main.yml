---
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
