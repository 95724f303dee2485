---
- name: Check the paths on the controller
  ansible.builtin.command:
    argv: "{{ __sandbox_build_transfer + ['plan'] }}"
    stdin: "{{ __sandbox_build_request | to_json }}"
  vars:
    ansible_become: false
    __sandbox_build_request:
      cwd: "{{ '.' | realpath }}"
      src: "{{ sandbox_build_src }}"
      dest: "{{ sandbox_build_dest }}"
      exclude: "{{ sandbox_build_exclude }}"
      host: "{{ inventory_hostname }}"
  delegate_to: localhost
  register: __sandbox_build_plan
  check_mode: false
  changed_when: false

- name: Check the job
  ansible.builtin.include_tasks: job.yml
  when: ansible_check_mode

- name: Build
  ansible.builtin.include_tasks: build.yml
  when: not ansible_check_mode
