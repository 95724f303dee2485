---
- name: Run a job on each build host
  hosts: all
  gather_facts: false
  pre_tasks:
    - name: Refuse a misspelt variable, which could be a lost exclude
      ansible.builtin.fail:
        msg: Unknown variable {{ __unknown | first }}.
      vars:
        __spec: "{{ lookup('ansible.builtin.file', '../roles/sandbox_build/meta/argument_specs.yml') | from_yaml }}"
        __unknown: "{{ query('ansible.builtin.varnames', '^sandbox_build_(?!result$)') | difference(__spec.argument_specs.main.options | list) }}"
      when: __unknown | length > 0
  roles:
    - buildhost.sandbox.sandbox_build
