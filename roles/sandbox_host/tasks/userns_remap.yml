---
- name: Turn on userns-remap, where it can work and hides no data
  ansible.builtin.script:
    cmd: userns_remap.py {{ 'check' if ansible_check_mode else 'make' }}
    executable: "{{ ansible_facts.python.executable }}"
  register: __sandbox_host_remap
  check_mode: false
  changed_when: "'\"changed\": true' in __sandbox_host_remap.stdout"

- name: Say what became of userns-remap
  ansible.builtin.debug:
    msg: "{{ (__sandbox_host_remap.stdout_lines | select('match', '{') | last | from_json).msg }}"
