---
- name: Verify
  hosts: build_hosts
  gather_facts: false
  become: true
  environment:
    DOCKER_HOST: "{{ sandbox_reaper_docker_host }}"
  tasks:
    - name: Let systemd check the units
      ansible.builtin.command: systemd-analyze verify sandbox-reaper.service sandbox-reaper.timer
      register: analysed
      changed_when: false
      failed_when: analysed.rc != 0 or 'sandbox-reaper' in analysed.stderr

    - name: Wait for the timer to take the expired sandbox
      ansible.builtin.command: journalctl --unit sandbox-reaper --output cat
      register: journal
      until: "'Removed volume buildhost.sandbox_brief_workspace' in journal.stdout"
      retries: 40
      delay: 1
      changed_when: false

    - name: Let an outsider hold a volume that soon expires
      ansible.builtin.shell: |
        set -e
        docker volume create --label buildhost.sandbox=1 --label buildhost.sandbox.id=held \
          --label buildhost.sandbox.expires=$(date -u -d '3 seconds' +%FT%TZ) held
        docker create --name outsider --volume held:/held busybox:local true
      changed_when: true

    - name: Wait for the unit to fail
      ansible.builtin.command: journalctl --unit sandbox-reaper --output cat
      register: journal
      until: "'Failed with result' in journal.stdout"
      retries: 40
      delay: 1
      changed_when: false

    - name: List what is left
      ansible.builtin.shell: docker ps --all --format {% raw %}'{{.Names}} {{.State}}'{% endraw %} && docker volume ls --quiet
      register: left
      changed_when: false

    - name: Check that the journal names the leftover, and that only the expired sandbox and the old cache are gone
      ansible.builtin.assert:
        that:
          - "'volume held, held by container outsider' in journal.stdout"
          - "'docker volume rm held' in journal.stdout"
          - "'Removed volume 15-days-data' in journal.stdout"
          - "'status=1/FAILURE' in journal.stdout"
          - >-
            left.stdout_lines | sort
            == ['13-days-data', '13-days-seal', 'buildhost.sandbox_live running', 'buildhost.sandbox_live_workspace',
                'held', 'outsider created']
