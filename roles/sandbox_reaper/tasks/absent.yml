---
- name: Look for the units
  ansible.builtin.find:
    paths: "{{ __sandbox_reaper_units }}"
    patterns: ["{{ sandbox_reaper_name }}.timer", "{{ sandbox_reaper_name }}.service"]
  register: __sandbox_reaper_found

- name: Stop the timer, and then the service
  ansible.builtin.systemd_service:
    name: "{{ __sandbox_reaper_unit }}"
    state: stopped
    enabled: "{{ false if __sandbox_reaper_unit.endswith('.timer') else omit }}"
  loop: "{{ __sandbox_reaper_found.files | map(attribute='path') | map('basename') | sort(reverse=true) }}"
  loop_control:
    loop_var: __sandbox_reaper_unit

- name: Remove the units and the program
  ansible.builtin.file:
    path: "{{ __sandbox_reaper_file }}"
    state: absent
  loop: "{{ __sandbox_reaper_found.files | map(attribute='path') | list + [__sandbox_reaper_program] }}"
  loop_control:
    loop_var: __sandbox_reaper_file

- name: Make systemd forget the units
  when: __sandbox_reaper_found.matched > 0
  block:
    - name: Reload systemd
      ansible.builtin.systemd_service:
        daemon_reload: true

    # As a pattern, the name may match nothing.
    - name: Clear the failure of a last run  # noqa: command-instead-of-module (the module has no reset-failed)
      ansible.builtin.command:
        argv: [systemctl, reset-failed, "{{ sandbox_reaper_name }}.servic[e]"]
      changed_when: false
