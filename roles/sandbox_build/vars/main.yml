---
__sandbox_build_src: "{{ sandbox_build_src | string | expandvars | expanduser | realpath }}"
__sandbox_build_dest: "{{ sandbox_build_dest | string | expandvars | expanduser | realpath }}"

# The host's name, and the job's if it has one, each make one directory.
__sandbox_build_folder: >-
  {{ __sandbox_build_dest }}
  {%- for part in [inventory_hostname, sandbox_build_name] if part is not none -%}
  /{{ part | string | replace('/', '%2F') | replace('$', '%24') if (part | string).strip('.') else part | replace('.', '%2E') }}
  {%- endfor %}

# Earlier results are not source.
__sandbox_build_results_in_src: "{{ __sandbox_build_dest | relpath(__sandbox_build_src) }}"
__sandbox_build_exclude: >-
  {{ (sandbox_build_exclude.split(',') if sandbox_build_exclude is string else sandbox_build_exclude or [])
     + ([] if __sandbox_build_results_in_src.split('/')[0] == '..'
        else ['/' ~ __sandbox_build_results_in_src | replace('[', '[[]') | replace('*', '[*]') | replace('?', '[?]')]) }}

__sandbox_build_mistake: >-
  {% if sandbox_build_src in [none, ''] %}sandbox_build_src is empty.
  {%- elif sandbox_build_dest in [none, ''] %}sandbox_build_dest is empty.
  {%- elif __sandbox_build_src is not directory %}sandbox_build_src '{{ __sandbox_build_src }}' is not a directory on the controller.
  {%- elif __sandbox_build_src == __sandbox_build_dest or (__sandbox_build_src ~ '/').startswith(__sandbox_build_folder ~ '/') -%}
  sandbox_build_dest needs a directory of its own: the results would replace or join the source.
  {%- elif sandbox_build_name is float %}sandbox_build_name is the number {{ sandbox_build_name }}. Quote it: YAML reads 3.10 as 3.1.
  {%- elif sandbox_build_name in ['', 'artifacts', 'job.log'] %}sandbox_build_name cannot be empty, artifacts or job.log.
  {%- endif %}

__sandbox_build_no_engine: >-
  {{ 'connect' in sandbox_build_result.failures | default([]) | map(attribute='op')
     or sandbox_build_result.msg | default('') is match('Failed to import the required Python library') }}
