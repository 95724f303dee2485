---
- name: Take the reaper out, while its unit is failing
  ansible.builtin.import_playbook: buildhost.sandbox.reaper
  vars:
    sandbox_reaper_state: absent

- name: Verify the removal
  hosts: build_hosts
  gather_facts: false
  become: true
  tasks:
    - name: Check that no file and no unit is left, and nothing staged
      ansible.builtin.shell: |
        set -e
        find /etc/systemd /usr/local /var/lib/systemd -name '*reaper*'
        find /var/tmp /tmp -maxdepth 1 -name 'sandbox-*'
        systemctl list-units --all --no-legend '*reaper*'
      register: traces
      changed_when: false
      failed_when: traces.rc != 0 or traces.stdout != ''
