---
- name: Prepare
  hosts: build_hosts
  gather_facts: false
  tasks:
    - name: Make a sandbox that lives on, and one that expires
      buildhost.sandbox.sandbox_create:
        name: "{{ item.name }}"
        ttl: "{{ item.ttl }}"
        image: busybox:local
        docker_host: "{{ sandbox_reaper_docker_host }}"
      loop:
        - {name: live, ttl: 1h}
        - {name: brief, ttl: 10s}

    - name: Make a cache on each side of the default age
      become: true
      environment:
        DOCKER_HOST: "{{ sandbox_reaper_docker_host }}"
      ansible.builtin.shell: |
        set -e
        label='--label buildhost.sandbox.cache'
        for days in 13 15; do
          for part in data seal; do
            docker volume create $label=1 $label.key=$days $label.generation=$days $label.part=$part \
              $label.saved=$(date -u -d "$days days ago" +%FT%TZ) $days-days-$part
          done
        done
      changed_when: true
