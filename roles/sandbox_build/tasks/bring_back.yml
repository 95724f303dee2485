---
- name: Bring the results back
  ignore_errors: "{{ __sandbox_build_red }}"  # noqa: ignore-errors
  block:
    # If this run gets no results back, those of the last one must not pass for them.
    - name: Remove the earlier results
      ansible.builtin.command:
        argv: "{{ __sandbox_build_transfer + ['forget'] }}"
        stdin: "{{ __sandbox_build_plan.stdout | from_json | to_json }}"
      vars:
        ansible_become: false
      delegate_to: localhost
      changed_when: false

    - name: Pack the results  # noqa: command-instead-of-module (ansible.builtin cannot make an archive)
      ansible.builtin.command:
        cmd: tar -c --format=pax -f results.tar results
        chdir: "{{ __sandbox_build_staging.path }}"
      changed_when: false

    - name: Fetch the results
      ansible.builtin.fetch:
        src: "{{ __sandbox_build_staging.path }}/results.tar"
        dest: "{{ (__sandbox_build_plan.stdout | from_json).incoming }}"
        flat: true
      changed_when: false

    - name: Put the results in the host's folder
      ansible.builtin.command:
        argv: "{{ __sandbox_build_transfer + ['unpack'] }}"
        stdin: "{{ __sandbox_build_plan.stdout | from_json | to_json }}"
      vars:
        ansible_become: false
      delegate_to: localhost
      changed_when: true
  always:
    - name: Remove the results' archive from the controller
      ansible.builtin.file:
        path: "{{ (__sandbox_build_plan.stdout | from_json).incoming }}"
        state: absent
      vars:
        ansible_become: false
      delegate_to: localhost
      changed_when: false
      diff: false
