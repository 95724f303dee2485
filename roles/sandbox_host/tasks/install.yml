---
- name: Say what to install on another OS family
  ansible.builtin.fail:
    msg: >-
      sandbox_host installs packages on Debian and Ubuntu only, and this host's family is {{ ansible_facts.os_family }}.
      Install and start Docker 20.10 or later, or Podman's API service. Install the Python package docker for
      {{ ansible_facts.python.executable }}, and a static busybox unless you set sandbox_host_probe_image.
      Then set sandbox_host_install to false.
  when: ansible_facts.os_family != 'Debian'

- name: Say what Ubuntu's packages cannot give
  ansible.builtin.fail:
    msg: >-
      {{ "Ubuntu's Docker package has no script for running rootless. Leave out sandbox_host_user, which gives userns-remap."
         if sandbox_host_engine == 'docker' else "Before 24.04, Ubuntu's Podman is too old. Use Docker." }}
  when:
    - ansible_facts.distribution | default('') == 'Ubuntu'
    - sandbox_host_user | length > 0 and 'docker.io' in __sandbox_host_wanted if sandbox_host_engine == 'docker'
      else ansible_facts.distribution_major_version | int < 24

- name: Look for Docker's snap
  ansible.builtin.stat:
    path: /snap/bin/docker
    get_checksum: false
  register: __sandbox_host_snap
  when: ansible_facts.distribution | default('') == 'Ubuntu' and sandbox_host_engine == 'docker'

- name: Refuse to install a second Docker
  ansible.builtin.fail:
    msg: This host has Docker as a snap, in which no sandbox can start. Remove it with `snap remove docker`, and run this again.
  when: __sandbox_host_snap.stat.exists | default(false)

- name: Look for cgroup v2
  ansible.builtin.stat:
    path: /sys/fs/cgroup/cgroup.controllers
    get_checksum: false
    get_mime: false
    get_attributes: false
  register: __sandbox_host_cgroup2
  when: sandbox_host_user | length > 0

- name: Say that a rootless engine needs cgroup v2
  ansible.builtin.fail:
    msg: >-
      This host has cgroup v1, on which a rootless engine can enforce no limit. Boot it with
      systemd.unified_cgroup_hierarchy=1, or leave out sandbox_host_user.
  when: sandbox_host_user | length > 0 and not __sandbox_host_cgroup2.stat.exists

# Before the packages, since installing Docker starts it.
- name: Give the engine a data directory with quotas
  ansible.builtin.include_tasks: data.yml
  when: sandbox_host_data_size | default('', true) | string | length > 0

# The apt module cannot tell in check mode on a bare host, which lacks python3-apt.
- name: Find out which packages are installed
  ansible.builtin.command:
    argv: "{{ ['dpkg-query', '--show', '--showformat=${db:Status-Status} ${Package}\n', '--'] + __sandbox_host_wanted }}"
    expand_argument_vars: false
  register: __sandbox_host_query
  check_mode: false
  changed_when: false
  failed_when: __sandbox_host_query.rc not in [0, 1]

- name: Install and start what is missing
  vars:
    __sandbox_host_missing: >-
      {{ __sandbox_host_wanted
         | reject('in', __sandbox_host_query.stdout_lines | select('match', 'installed ') | map('split') | map('last') | list)
         | list }}
  block:
    - name: Report the packages that would be installed
      ansible.builtin.debug:
        msg: Would install {{ __sandbox_host_missing | join(', ') }}.
      changed_when: true
      when: ansible_check_mode and __sandbox_host_missing | length > 0

    # Before the packages too, since a remapped Docker does not show what it has stored without remapping.
    - name: Map root in a new Docker's containers to an unprivileged user
      ansible.builtin.include_tasks: userns_remap.yml
      when:
        - sandbox_host_userns_remap | bool and sandbox_host_engine == 'docker' and not sandbox_host_user
        - __sandbox_host_missing | intersect(['docker.io', 'docker-ce', 'moby-engine']) | length > 0

    - name: Install the packages
      ansible.builtin.apt:
        name: "{{ __sandbox_host_missing }}"
        update_cache: true
        fail_on_autoremove: "{{ 'docker.io' in __sandbox_host_missing }}"  # It would replace a running docker-ce.
      when: not ansible_check_mode and __sandbox_host_missing | length > 0

    # Or a task that lacks docker_host would quietly use it in place of the rootless engine.
    - name: Stop the root daemon that the package has just started
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        state: stopped
        enabled: false
      loop: [docker.socket, docker.service]
      when: sandbox_host_user | length > 0 and 'docker.io' in __sandbox_host_missing and not ansible_check_mode

    - name: Look for an SELinux policy for containers
      ansible.builtin.stat:
        path: /sys/fs/selinux/booleans/container_use_host_all_caps
        get_checksum: false
        get_mime: false
        get_attributes: false
      register: __sandbox_host_selinux

    - name: Take the steps that this policy needs
      ansible.builtin.include_tasks: selinux.yml
      when:
        - __sandbox_host_selinux.stat.exists and sandbox_host_engine == 'docker'
        - not ansible_check_mode or __sandbox_host_missing | length == 0

    - name: Set Podman up
      ansible.builtin.include_tasks: podman.yml
      when: sandbox_host_engine == 'podman'

    - name: Start the engine, now and at boot
      ansible.builtin.service:
        name: "{{ __sandbox_host_engine.unit.removesuffix('.service') }}"
        state: started
        enabled: true
      when: not sandbox_host_user and (not ansible_check_mode or __sandbox_host_missing | length == 0)

    - name: Check that Docker keeps its images on the new file system too
      ansible.builtin.script:
        cmd: image_store.py {{ __sandbox_host_address | quote }}
        executable: "{{ ansible_facts.python.executable }}"
      changed_when: false
      when:
        - sandbox_host_data_size | default('', true) | string | length > 0
        - sandbox_host_engine == 'docker' and not ansible_check_mode

    - name: Start the engine rootless, now and at boot
      ansible.builtin.include_tasks: rootless.yml
      when: sandbox_host_user | length > 0
