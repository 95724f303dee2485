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
