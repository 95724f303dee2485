---
- name: Prune, which has to fail
  hosts: build_hosts
  gather_facts: false
  tasks:
    # No rescue can catch the failure of an imported playbook.
    - name: Run the playbook
      ansible.builtin.command:
        argv: [ansible-playbook, --inventory, "{{ inventory_file }}", buildhost.sandbox.prune]
      delegate_to: localhost
      register: pruned
      changed_when: true
      failed_when: false

    - name: Check that it failed, and named the leftover
      ansible.builtin.assert:
        that:
          - pruned.rc == 2
          - "'volume held, held by container outsider' in pruned.stdout ~ pruned.stderr"
        fail_msg: "{{ pruned.stdout }}{{ pruned.stderr }}"
