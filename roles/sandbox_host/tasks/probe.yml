---
- name: Name the probe's image
  ansible.builtin.set_fact:
    __sandbox_host_image: "{{ sandbox_host_probe_image or 'localhost/buildhost-sandbox-probe:%x' % (2**48) | random }}"

# The image and the sandbox are gone again at the end, so no task here counts as a change.
- name: Probe with a throwaway sandbox
  vars:
    __sandbox_host_script: probe_image.py {{ __sandbox_host_address | quote }} {{ __sandbox_host_image | quote }}
  block:
    - name: Check that the SDK reaches the engine
      buildhost.sandbox.sandbox_info:
        name: probe
        label_prefix: "{{ sandbox_host_label_prefix }}"
        docker_host: "{{ __sandbox_host_address }}"
      register: __sandbox_host_reached

    - name: Make the probe's image
      ansible.builtin.script:
        cmd: "{{ __sandbox_host_script }} make"
        executable: "{{ ansible_facts.python.executable }}"
      changed_when: false
      when: __sandbox_host_makes_image | bool

    - name: Try to pass each limit
      buildhost.sandbox.sandbox_run:
        image: "{{ __sandbox_host_image }}"
        pull: "{{ 'missing' if sandbox_host_probe_image else 'never' }}"
        memory: 32MiB
        pids: 32
        steps: "{{ __sandbox_host_steps }}"
        timeout: 10m
        label_prefix: "{{ sandbox_host_label_prefix }}"
        docker_host: "{{ __sandbox_host_address }}"
      register: __sandbox_host_job
      changed_when: false
      failed_when: false

    - name: Fail unless every limit held, and the last step was stopped at its deadline
      ansible.builtin.fail:
        msg: |-
          This host did not prove that it contains a sandbox.
          {{ __sandbox_host_job.msg | default('The last step ended before its deadline.') }}
      when: >-
        __sandbox_host_job.steps | default([]) | length != __sandbox_host_steps | length
        or __sandbox_host_job.steps[:-1] | map(attribute='rc', default=none) | unique | list != [0]
        or not (__sandbox_host_job.steps[-1].timed_out and __sandbox_host_job.steps[-1].stopped)
        or __sandbox_host_job.failure_count > 0
        or __sandbox_host_job.remaining | length > 0
        or not __sandbox_host_job.verified

    - name: Find out whether the kernel shows a disk quota
      buildhost.sandbox.sandbox_run:
        image: "{{ __sandbox_host_image }}"
        pull: never
        disk: 8MiB
        steps: ["true"]
        timeout: 10m
        label_prefix: "{{ sandbox_host_label_prefix }}"
        docker_host: "{{ __sandbox_host_address }}"
      register: __sandbox_host_quota
      changed_when: false
      failed_when: __sandbox_host_quota.remaining | length > 0 or not __sandbox_host_quota.verified

    - name: Try to pass an allow-list
      buildhost.sandbox.sandbox_run:
        image: "{{ __sandbox_host_image }}"
        pull: never
        allow: [listed.invalid]
        steps: "{{ __sandbox_host_allow_steps }}"
        timeout: 10m
        label_prefix: "{{ sandbox_host_label_prefix }}"
        docker_host: "{{ __sandbox_host_address }}"
      register: __sandbox_host_allow
      changed_when: false
      failed_when: __sandbox_host_allow.remaining | length > 0 or not __sandbox_host_allow.verified

    - name: Start an engine inside a sandbox
      buildhost.sandbox.sandbox_run:
        image: "{{ __sandbox_host_image }}"
        pull: never
        docker: true
        steps: ["true"]
        timeout: 10m
        label_prefix: "{{ sandbox_host_label_prefix }}"
        docker_host: "{{ __sandbox_host_address }}"
      changed_when: false
      when: sandbox_host_docker_inside | bool

    - name: Record what the host can enforce
      ansible.builtin.set_fact:
        sandbox_host_report:
          docker_host: "{{ __sandbox_host_address }}"
          limits: true
          signals: true
          user_namespace: "{{ __sandbox_host_job.user_namespace }}"
          disk: "{{ __sandbox_host_quota.disk_enforcement | default(none) == 'quota' }}"
          allow: >-
            {{ __sandbox_host_allow.rc | default(none) == 0
               and __sandbox_host_allow.egress | rejectattr('allowed') | map(attribute='host') | list == ['unlisted.invalid'] }}

    - name: Report it, and fail if what was asked for does not hold
      ansible.builtin.debug:
        msg:
          - The engine is at {{ __sandbox_host_address }}.
          - The hardening, the limits on memory, processes and processors, signals and deadlines work.
          - >-
            {{ 'Root in a sandbox is mapped to an unprivileged user of the host.' if sandbox_host_report.user_namespace
               else 'Root in a sandbox is not mapped: it is root of the host, with few capabilities. '
               ~ 'This matters for setup, and for read_only set to false.' }}
          - >-
            {{ 'disk is measured while a task runs, and each volume has a quota too.' if sandbox_host_report.disk
               else 'disk is measured while a task runs. The engine has no quotas. '
               ~ __sandbox_host_quota.msg | default('') }}
          - >-
            {{ 'allow refuses an unlisted host. Reaching a listed one was not tried.' if sandbox_host_report.allow
               else 'The option allow cannot be used here. '
               ~ __sandbox_host_allow.msg | default('No request reached the proxy. Has the image wget or curl?', true) }}
      failed_when: >-
        (not sandbox_host_report.disk and sandbox_host_data_size | default('', true) | string | length > 0)
        or (not sandbox_host_report.allow and sandbox_host_proxy_image is not none and sandbox_host_proxy_image | bool)
  always:
    - name: Remove the probe's image
      ansible.builtin.script:
        cmd: "{{ __sandbox_host_script }} remove"
        executable: "{{ ansible_facts.python.executable }}"
      changed_when: false
      when: __sandbox_host_makes_image | bool and __sandbox_host_reached is succeeded
