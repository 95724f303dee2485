---
- name: Verify
  hosts: build_hosts
  gather_facts: false
  environment:
    DOCKER_HOST: "{{ sandbox_prune_docker_host }}"
  tasks:
    - name: Check that only the held volume and its holder are left
      ansible.builtin.shell: docker ps --all --format {% raw %}'{{.Names}}'{% endraw %} && docker volume ls --quiet
      register: left
      changed_when: false
      failed_when: left.stdout_lines | sort != ['held', 'outsider']
