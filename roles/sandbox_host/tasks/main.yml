---
- name: Gather the facts that are missing
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, python]
  when: ansible_facts.os_family is undefined or ansible_facts.python is undefined

- name: Install the engine and the SDK
  ansible.builtin.include_tasks: install.yml
  when: sandbox_host_install | bool

- name: Build the image that an allow-list needs
  ansible.builtin.include_tasks: proxy_image.yml
  vars:
    __sandbox_host_proxy_may_fail: "{{ sandbox_host_proxy_image is none }}"  # A host may well have no package sources.
  when: sandbox_host_install | bool if sandbox_host_proxy_image is none else sandbox_host_proxy_image | bool

- name: Prove that a sandbox holds
  ansible.builtin.include_tasks: probe.yml
  when: sandbox_host_probe | bool and not ansible_check_mode
