---
- name: Build the image of the engine inside a sandbox
  ansible.builtin.include_tasks: helper_image.yml
  vars:
    __sandbox_host_kind: docker
