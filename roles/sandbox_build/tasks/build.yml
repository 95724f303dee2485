---
- name: Make a staging directory on the host
  ansible.builtin.tempfile:
    state: directory
    path: "{{ sandbox_build_staging_dir }}"
    prefix: sandbox-build.
  register: __sandbox_build_staging
  changed_when: false

- name: Use the staging directory
  block:
    - name: Send the source
      ansible.builtin.import_tasks: send.yml

    - name: Run the job, and bring back what it made
      block:
        - name: Run the job
          ansible.builtin.import_tasks: job.yml
      always:
        - name: Bring the results back
          ansible.builtin.import_tasks: bring_back.yml
          when: sandbox_build_result.name | default(none) is not none  # Refused options replace nothing.
  always:
    # Only root could empty a read-only directory of the source as it is.
    - name: Remove the staging directory
      ansible.builtin.command:
        argv: [sh, -c, 'chmod -R u+rwX -- "$1"; rm -rf -- "$1"', sh, "{{ __sandbox_build_staging.path }}"]
        expand_argument_vars: false
      register: __sandbox_build_removal
      changed_when: false
      ignore_errors: "{{ __sandbox_build_red }}"
