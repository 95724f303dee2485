---
sandbox_build_exclude: []
sandbox_build_artifacts: []
sandbox_build_dest: sandbox-results
sandbox_build_staging_dir: /var/tmp
sandbox_build_name: null

# Null leaves the option to module_defaults, or to sandbox_run's own default.
sandbox_build_live: null
sandbox_build_env: null
sandbox_build_secrets: null
sandbox_build_cache: null
sandbox_build_writable: null
sandbox_build_max_output: null
sandbox_build_timeout: null
sandbox_build_network: null
sandbox_build_allow: null
sandbox_build_proxy_image: null
sandbox_build_services: null
sandbox_build_memory: null
sandbox_build_cpus: null
sandbox_build_pids: null
sandbox_build_disk: null
sandbox_build_user: null
sandbox_build_read_only: null
sandbox_build_setup: null
sandbox_build_setup_max_age: null
sandbox_build_labels: null
sandbox_build_runtime: null
sandbox_build_pull: null
sandbox_build_keep: null
sandbox_build_max_size: null
sandbox_build_max_files: null
sandbox_build_api_timeout: null
sandbox_build_label_prefix: null
sandbox_build_docker_host: null
