---
- name: Refuse a name that could be another service's
  ansible.builtin.fail:
    msg: sandbox_reaper_name must be sandbox-reaper, or sandbox-reaper-SUFFIX with lower-case letters, digits and '-'.
  when: sandbox_reaper_name | string | regex_search('^sandbox-reaper(?:-[a-z0-9-]{1,64})?') != sandbox_reaper_name
    or not sandbox_reaper_name

- name: Make the reaper {{ sandbox_reaper_state }}
  ansible.builtin.include_tasks: "{{ sandbox_reaper_state }}.yml"
