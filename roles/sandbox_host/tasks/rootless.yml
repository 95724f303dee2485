---
- name: Make the engine's user
  ansible.builtin.user:
    name: "{{ sandbox_host_user }}"
  register: __sandbox_host_made

# In check mode, a user who is only about to be made has no uid.
- name: Give that user an engine
  when: __sandbox_host_made.uid is defined
  vars:
    __sandbox_host_drop_ins: /etc/systemd/system/user@{{ __sandbox_host_made.uid }}.service.d
  block:
    - name: Make the directory for the settings of the user's systemd
      ansible.builtin.file:
        path: "{{ __sandbox_host_drop_ins }}"
        state: directory
        mode: "0755"

    - name: Delegate the cgroup controllers, without which no limit holds
      ansible.builtin.copy:
        content: "[Service]\nDelegate=cpu cpuset io memory pids\n"
        dest: "{{ __sandbox_host_drop_ins }}/buildhost-sandbox.conf"
        mode: "0644"
      register: __sandbox_host_delegation

    # A unit of the user's own, under ~/.config, comes before this one.
    - name: Install the unit of rootless Docker
      ansible.builtin.copy:
        src: docker-rootless.service
        dest: /etc/systemd/user/docker.service
        backup: true
        mode: "0644"
      register: __sandbox_host_unit
      when: sandbox_host_engine == 'docker'

    - name: Let the user linger, and start the engine
      ansible.builtin.script:
        cmd: >-
          start_rootless.sh {{ sandbox_host_user | quote }} {{ __sandbox_host_engine.unit }}
          {{ 'reload' if __sandbox_host_delegation is changed or __sandbox_host_unit is changed
             or __sandbox_host_podman_settings | default({}) is changed else '' }}
      register: __sandbox_host_started
      changed_when: "'changed' in __sandbox_host_started.stdout"
      when: not ansible_check_mode
