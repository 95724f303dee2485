---
__sandbox_build_transfer: ["{{ ansible_playbook_python }}", -I, -B, "{{ role_path }}/files/transfer.py"]

__sandbox_build_no_engine: >-
  {{ 'connect' in sandbox_build_result.failures | default([]) | map(attribute='op')
     or sandbox_build_result.msg | default('') is match('Failed to import the required Python library') }}

# After a failed job, a later failure is shown but must not take the place of the job's own.
__sandbox_build_red: "{{ sandbox_build_result | default({}) is failed }}"
