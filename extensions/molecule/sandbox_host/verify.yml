---
- name: Verify
  hosts: build_hosts
  gather_facts: false
  become: true
  vars:
    docker: docker --host {{ sandbox_host_docker_host }}
  tasks:
    - name: Ask systemd and the engine
      ansible.builtin.command: "{{ item }}"
      loop:
        - systemctl is-enabled docker
        - "{{ docker }} events --since 1 --until 0s --filter event=oom --filter event=destroy --filter type=container"
        - "{{ docker }} ps --all --quiet"
        - "{{ docker }} volume ls --quiet"
        - "{{ docker }} images --all --quiet"
        - cat /etc/docker/daemon.json
      register: asked
      changed_when: false

    # Each run makes one sandbox for the limits, and one for the disk.
    - name: Check that both runs probed, and left no sandbox and no image
      ansible.builtin.assert:
        that:
          - asked.results[0].stdout == 'enabled'
          - asked.results[1].stdout_lines | select('search', ' container destroy .*sandbox.user=') | list | length == 4
          - "' container oom ' in asked.results[1].stdout"
          - asked.results[2:5] | map(attribute='stdout') | list == ['', '', '']

    # This host is a container with parts of /proc hidden, so a remapped Docker could start nothing in it.
    - name: Check that the role has left userns-remap off
      ansible.builtin.assert:
        that: (asked.results[5].stdout | from_json).keys() | sort == ['bridge', 'exec-opts', 'iptables']
