---
- name: Prepare
  hosts: build_hosts
  gather_facts: false
  environment:
    DOCKER_HOST: "{{ sandbox_prune_docker_host }}"
  tasks:
    - name: Make two expired sandboxes, and let an outsider hold the volume of one
      ansible.builtin.shell: |
        set -e
        for name in free held; do
          docker volume create --label buildhost.sandbox=1 --label buildhost.sandbox.id=$name \
            --label buildhost.sandbox.expires=2001-01-01T00:00:00Z $name
        done
        docker create --name outsider --volume held:/held busybox:local true
      changed_when: true
