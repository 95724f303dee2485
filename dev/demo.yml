---
- name: Show the three promises
  hosts: localhost
  gather_facts: false
  module_defaults:
    group/buildhost.sandbox.sandbox:
      label_prefix: "{{ prefix }}"
  tasks:
    - name: Make a sandbox by hand
      ansible.builtin.command: >-
        docker run --detach --init --network none --name {{ prefix }}-box
        --label {{ prefix }}=1 --label {{ prefix }}.id=box
        --mount type=volume,source={{ prefix }}-box,target=/work,volume-label={{ prefix }}=1,volume-label={{ prefix }}.id=box
        {{ image }} sleep 600
      changed_when: true

    - name: Run a command that succeeds
      buildhost.sandbox.sandbox_exec:
        name: box
        shell: echo "hello from $(hostname)"

    - name: Run one that hangs, ignores SIGTERM and has a detached child
      buildhost.sandbox.sandbox_exec:
        name: box
        shell: trap '' TERM; setsid sleep 600 & echo waiting for ever; sleep 600
        timeout: 2s
      register: hung
      ignore_errors: true

    - name: Let an outsider take hold of the sandbox's volume
      ansible.builtin.command: >-
        docker create --network none --name {{ prefix }}-outsider --volume {{ prefix }}-box:/held {{ image }} true
      changed_when: true

    - name: Destroy the sandbox, which cannot be finished
      buildhost.sandbox.sandbox_destroy:
        name: box
        retry_for: 1s
      register: held
      ignore_errors: true

    - name: Remove the outsider
      ansible.builtin.command: docker rm {{ prefix }}-outsider
      changed_when: true

    - name: Prune what is left
      buildhost.sandbox.sandbox_prune:

    - name: Check that both failures were the expected ones
      ansible.builtin.assert:
        that:
          - hung.timed_out and hung.stopped
          - held.remaining | map(attribute='kind') | list == ['volume']
        quiet: true
