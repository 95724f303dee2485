---
- name: Name the probe's image
  ansible.builtin.set_fact:
    __sandbox_host_image: "{{ sandbox_host_probe_image or 'localhost/buildhost-sandbox-probe:%x' % (2**48) | random }}"

# The image and the sandbox are gone again at the end, so no task here counts as a change.
- name: Probe with a throwaway sandbox
  vars:
    __sandbox_host_script: probe_image.py {{ sandbox_host_docker_host | quote }} {{ __sandbox_host_image | quote }}
  block:
    - name: Check that the SDK reaches the engine
      buildhost.sandbox.sandbox_info:
        name: probe
        label_prefix: "{{ sandbox_host_label_prefix }}"
        docker_host: "{{ sandbox_host_docker_host }}"
      register: __sandbox_host_engine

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
        docker_host: "{{ sandbox_host_docker_host }}"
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
        or not (__sandbox_host_job.steps[-1].timed_out and __sandbox_host_job.steps[-1].stopped)
        or __sandbox_host_job.failure_count > 0
        or __sandbox_host_job.remaining | length > 0
        or not __sandbox_host_job.verified
  always:
    - name: Remove the probe's image
      ansible.builtin.script:
        cmd: "{{ __sandbox_host_script }} remove"
        executable: "{{ ansible_facts.python.executable }}"
      changed_when: false
      when: __sandbox_host_makes_image | bool and __sandbox_host_engine is succeeded
