---
# Removes expired sandboxes, unless variables select others. README.md in this directory lists them.
- name: Prune sandboxes
  hosts: all
  gather_facts: false
  vars:
    # By name, because `default` and `is defined` would drop a selector whose value refers to an undefined variable.
    __given: "{{ query('ansible.builtin.varnames', '^sandbox_prune_') | map('replace', 'sandbox_prune_', '') | list }}"
    __selectors: [expired, older_than, labels]
    __settings: [all, keep_volume, volume_grace, retry_for, timeout, api_timeout, label_prefix, docker_host]
    __all: "{{ 'all' in __given and sandbox_prune_all | string | lower in ['true', 'yes', 'on', '1'] }}"
    __narrowed: >-
      {{ 'older_than' in __given or 'labels' in __given or ('expired' in __given and sandbox_prune_expired | bool) }}
  tasks:
    - name: Refuse a misspelt variable, which could be a lost selector
      ansible.builtin.fail:
        msg: Unknown variable sandbox_prune_{{ __given | difference(__selectors + __settings) | first }}.
      when: __given | difference(__selectors + __settings) | length > 0

    - name: Refuse to select everything by accident
      ansible.builtin.fail:
        msg: sandbox_prune_expired is not true, and nothing else is selected. For every sandbox, set sandbox_prune_all to true.
      when: "'expired' in __given and not __narrowed | bool and not __all | bool"

    - name: Refuse to select both everything and a part
      ansible.builtin.fail:
        msg: sandbox_prune_all cannot be combined with a selector.
      when: __all | bool and __narrowed | bool

    - name: Prune
      buildhost.sandbox.sandbox_prune:
        expired: "{{ sandbox_prune_expired if 'expired' in __given else not (__all | bool or __narrowed | bool) }}"
        older_than: "{{ sandbox_prune_older_than if 'older_than' in __given else omit }}"
        labels: "{{ sandbox_prune_labels if 'labels' in __given else omit }}"
        keep_volume: "{{ sandbox_prune_keep_volume if 'keep_volume' in __given else omit }}"
        volume_grace: "{{ sandbox_prune_volume_grace if 'volume_grace' in __given else omit }}"
        retry_for: "{{ sandbox_prune_retry_for if 'retry_for' in __given else omit }}"
        timeout: "{{ sandbox_prune_timeout if 'timeout' in __given else omit }}"
        api_timeout: "{{ sandbox_prune_api_timeout if 'api_timeout' in __given else omit }}"
        label_prefix: "{{ sandbox_prune_label_prefix if 'label_prefix' in __given else omit }}"
        docker_host: "{{ sandbox_prune_docker_host if 'docker_host' in __given else omit }}"
      register: __pruned

    - name: List what was selected
      ansible.builtin.debug:
        msg: "{{ __pruned.removed | map(attribute='name') | list }}"
      when: __pruned.removed | length > 0
