---
- name: Refuse paths that cannot be used
  ansible.builtin.fail:
    msg: "{{ __sandbox_build_mistake }}"
  when: __sandbox_build_mistake | default('', true) | length > 0

# Check mode may come before the engine is installed.
- name: Run the job
  buildhost.sandbox.sandbox_run:
    image: "{{ sandbox_build_image }}"
    steps: "{{ sandbox_build_steps }}"
    artifacts: "{{ sandbox_build_artifacts }}"
    files_on: controller
    src: "{{ __sandbox_build_src }}"
    exclude: "{{ __sandbox_build_exclude }}"
    dest: "{{ __sandbox_build_folder }}/artifacts"
    log_path: "{{ __sandbox_build_folder }}/job.log"
    _sandbox_build:  # For the action plugin.
      replace_results: true
      spool_directory: "{{ sandbox_build_staging_dir }}"
    live: "{{ omit if sandbox_build_live is none else sandbox_build_live }}"
    env: "{{ omit if sandbox_build_env is none else sandbox_build_env }}"
    secrets: "{{ omit if sandbox_build_secrets is none else sandbox_build_secrets }}"
    cache: "{{ omit if sandbox_build_cache is none else sandbox_build_cache }}"
    writable: "{{ omit if sandbox_build_writable is none else sandbox_build_writable }}"
    max_output: "{{ omit if sandbox_build_max_output is none else sandbox_build_max_output }}"
    timeout: "{{ omit if sandbox_build_timeout is none else sandbox_build_timeout }}"
    network: "{{ omit if sandbox_build_network is none else sandbox_build_network }}"
    allow: "{{ omit if sandbox_build_allow is none else sandbox_build_allow }}"
    proxy_image: "{{ omit if sandbox_build_proxy_image is none else sandbox_build_proxy_image }}"
    services: "{{ omit if sandbox_build_services is none else sandbox_build_services }}"
    memory: "{{ omit if sandbox_build_memory is none else sandbox_build_memory }}"
    cpus: "{{ omit if sandbox_build_cpus is none else sandbox_build_cpus }}"
    pids: "{{ omit if sandbox_build_pids is none else sandbox_build_pids }}"
    disk: "{{ omit if sandbox_build_disk is none else sandbox_build_disk }}"
    user: "{{ omit if sandbox_build_user is none else sandbox_build_user }}"
    labels: "{{ omit if sandbox_build_labels is none else sandbox_build_labels }}"
    runtime: "{{ omit if sandbox_build_runtime is none else sandbox_build_runtime }}"
    pull: "{{ omit if sandbox_build_pull is none else sandbox_build_pull }}"
    keep: "{{ omit if sandbox_build_keep is none else sandbox_build_keep }}"
    max_size: "{{ omit if sandbox_build_max_size is none else sandbox_build_max_size }}"
    max_files: "{{ omit if sandbox_build_max_files is none else sandbox_build_max_files }}"
    api_timeout: "{{ omit if sandbox_build_api_timeout is none else sandbox_build_api_timeout }}"
    label_prefix: "{{ omit if sandbox_build_label_prefix is none else sandbox_build_label_prefix }}"
    docker_host: "{{ omit if sandbox_build_docker_host is none else sandbox_build_docker_host }}"
  register: sandbox_build_result
  failed_when: sandbox_build_result is failed and not (ansible_check_mode and __sandbox_build_no_engine | bool)

- name: Report a job that could not be checked
  ansible.builtin.debug:
    msg: "The job would run once the engine is there. {{ sandbox_build_result.msg }}"
  changed_when: true
  when: ansible_check_mode and __sandbox_build_no_engine | bool
