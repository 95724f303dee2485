---
- name: Run a job on each build host
  hosts: all
  gather_facts: false
  pre_tasks:
    - name: Refuse a misspelt variable, which could be a lost exclude
      ansible.builtin.fail:
        msg: Unknown variable {{ __unknown | first }}.
      vars:
        __options: "{{ query('buildhost.sandbox.option_names', 'sandbox_run') | difference(['files_on', 'log_path']) }}"
        __unknown: >-
          {{ query('ansible.builtin.varnames', '^sandbox_build_(?!result$)')
             | difference(__options | map('regex_replace', '^', 'sandbox_build_')) }}
      when: __unknown | length > 0
  roles:
    - buildhost.sandbox.sandbox_build
