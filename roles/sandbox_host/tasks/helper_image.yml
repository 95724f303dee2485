---
# __sandbox_host_kind is proxy or docker.
- name: Gather the facts that the image depends on
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, python]
  when: ansible_facts.os_family is undefined or ansible_facts.python is undefined

- name: Say how to build the image on another OS family
  ansible.builtin.fail:
    msg: >-
      The {{ __sandbox_host_kind }} image is built from Debian's or Ubuntu's packages, and this host's family is
      {{ ansible_facts.os_family }}. Build {{ role_path }}/files/Containerfile{{ '.docker' if __sandbox_host_kind == 'docker' else '' }}
      there instead, as its first lines say.
  when: ansible_facts.os_family != 'Debian'

- name: Find the engine's user
  ansible.builtin.include_tasks: account.yml
  when: sandbox_host_user | length > 0 and __sandbox_host_account is undefined and not ansible_check_mode

- name: Read DOCKER_HOST
  ansible.builtin.include_tasks: address.yml
  when: __sandbox_host_variable is undefined

- name: Build the image, if its packages have changed
  vars:
    __sandbox_host_reported: "{{ sandbox_host_report.docker_host | default('') }}"
  ansible.builtin.script:
    cmd: helper_image.py {{ __sandbox_host_address | quote }} {{ __sandbox_host_kind }}
    executable: "{{ ansible_facts.python.executable }}"
  register: __sandbox_host_built
  changed_when: "'\"changed\": true' in __sandbox_host_built.stdout"
  failed_when: __sandbox_host_built is failed and not __sandbox_host_image_may_fail | default(false) | bool
  when: not ansible_check_mode
