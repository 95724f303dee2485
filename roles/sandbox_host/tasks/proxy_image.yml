---
- name: Build the proxy's image
  ansible.builtin.include_tasks: helper_image.yml
  vars:
    __sandbox_host_kind: proxy

- name: Say that there is no image for an allow-list
  ansible.builtin.debug:
    msg: "The proxy's image was not built, so allow may not work here. {{ __sandbox_host_built.stdout }}{{ __sandbox_host_built.stderr }}"
  when: __sandbox_host_built.rc | default(0) != 0
