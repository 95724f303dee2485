---
- name: Refuse settings that cannot work
  ansible.builtin.fail:
    msg: "{{ __sandbox_host_mistake }}"
  when: __sandbox_host_mistake | default('', true) | length > 0

- name: Gather the facts that are missing
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, python]
  when: ansible_facts.os_family is undefined or ansible_facts.python is undefined

- name: Read DOCKER_HOST
  ansible.builtin.import_tasks: address.yml

- name: Install the engine and the SDK
  ansible.builtin.include_tasks: install.yml
  when: sandbox_host_install | bool

- name: Find the engine's user
  ansible.builtin.include_tasks: account.yml
  when: sandbox_host_user | length > 0 and not ansible_check_mode

- name: Tell later tasks where the engine is
  ansible.builtin.set_fact:
    sandbox_host_report:
      docker_host: "{{ __sandbox_host_address }}"
  when: not (ansible_check_mode and sandbox_host_user)

- name: Build the image that an allow-list needs
  ansible.builtin.include_tasks: proxy_image.yml
  vars:
    __sandbox_host_image_may_fail: "{{ sandbox_host_proxy_image is none }}"  # A host may well have no package sources.
  when: sandbox_host_install | bool if sandbox_host_proxy_image is none else sandbox_host_proxy_image | bool

- name: Build the image that the option docker needs
  ansible.builtin.include_tasks: docker_image.yml
  when: sandbox_host_docker_inside | bool

- name: Prove that a sandbox holds
  ansible.builtin.include_tasks: probe.yml
  when: sandbox_host_probe | bool and not ansible_check_mode
