---
# One archive is quick, and keeps the times and links that the copy module would lose.
- name: Pack the source
  ansible.builtin.command:
    argv: "{{ __sandbox_build_transfer + ['pack'] }}"
    stdin: "{{ __sandbox_build_plan.stdout | from_json | to_json }}"
  vars:
    ansible_become: false
  delegate_to: localhost
  register: __sandbox_build_packed
  changed_when: false

- name: Hand the archive over
  block:
    - name: Copy the source to the host
      ansible.builtin.copy:
        src: "{{ __sandbox_build_packed.stdout }}"
        dest: "{{ __sandbox_build_staging.path }}/src.tar"
        mode: "0600"
        decrypt: false
      changed_when: false
      diff: false
  always:
    - name: Remove the source's archive from the controller
      ansible.builtin.file:
        path: "{{ __sandbox_build_packed.stdout }}"
        state: absent
      vars:
        ansible_become: false
      delegate_to: localhost
      changed_when: false
      diff: false

- name: Unpack the source
  ansible.builtin.shell:
    cmd: mkdir -p src results/artifacts && tar -x -p -o -f src.tar -C src && rm src.tar
    chdir: "{{ __sandbox_build_staging.path }}"
  changed_when: false
