---
- name: Prepare
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make a project, and earlier results with a link that leads out of them
      ansible.builtin.shell:
        chdir: "{{ lookup('env', 'HOME') }}"
        cmd: |
          set -e
          mkdir -p 'my prøject/read only' 'my prøject/résults/builder/artifacts' outside
          cd 'my prøject'
          ln -s "$HOME/outside" résults/builder/artifacts/out
          touch résults/builder/artifacts/stale secret.key
          echo hello > 'read only/naïve file'
          ln -s 'read only/naïve file' link
          printf '#!/bin/sh\nmkdir out; cp -a build.sh link "read only" out; ln -s /etc/passwd out/escape\n' > build.sh
          chmod 750 build.sh
          chmod 555 'read only'
          touch -d @1500000000 build.sh
      changed_when: true
