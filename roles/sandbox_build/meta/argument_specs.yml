---
argument_specs:
  main:
    short_description: Run a job on a source directory from the controller, and bring the results back
    description:
      - Sends a directory to each build host and runs M(buildhost.sandbox.sandbox_run) on it. The artifacts and the log
        are fetched to one directory per host on the controller, even if the job fails.
      - Any other C(sandbox_build_OPTION) that is not null is passed to that option of C(sandbox_run), except
        C(files_on) and C(log_path). Set one that is not listed here as a variable, since Ansible takes only the listed
        ones as role parameters.
      - If the job fails, the role fails for that host with the module's message. Check mode checks the paths and the
        job's options, but cannot tell whether the host enforces the limits.
    options:
      sandbox_build_src:
        description:
          - The source directory on the controller, or a list of them. A relative path starts in the directory where you
            run Ansible. Give this, C(sandbox_build_git) or both.
          - Devices, FIFOs and sockets in it are skipped. The results directory is never sent with it.
        type: raw
      sandbox_build_git:
        description: The repository to clone, as in the C(git) option of C(sandbox_run).
        type: raw
      sandbox_build_image:
        description: The sandbox's image.
        type: str
        required: true
      sandbox_build_steps:
        description: The steps to run, as in the C(steps) option of C(sandbox_run).
        type: list
        elements: raw
        required: true
      sandbox_build_exclude:
        description:
          - Glob patterns, as in the C(exclude) option of C(sandbox_run). Matching files never leave the controller.
        type: list
        elements: str
        default: []
      sandbox_build_artifacts:
        description: The paths to fetch, as in the C(artifacts) option of C(sandbox_run).
        type: list
        elements: raw
        default: []
      sandbox_build_dest:
        description:
          - The results directory on the controller. Each job replaces C(HOST/artifacts) and C(HOST/job.log) in it.
          - It does so even if it fails or is cancelled before its first step. The earlier results are kept only if the
            options are malformed, or the source or the host cannot be reached.
          - Files that you add to C(HOST/artifacts) or change there stay. If that folder has no C(.sandbox-runs), all of
            it is replaced.
          - The log has mode 0600, and only secrets are masked in it.
        type: str
        default: sandbox-results
      sandbox_build_staging_dir:
        description:
          - A directory on the build host that buffers log output until the controller has received it. The buffer is an
            unnamed temporary file.
        type: str
        default: /var/tmp
      sandbox_build_name:
        description:
          - A name for the job, to keep the results of a build matrix apart. The results then go to
            C(HOST/NAME/artifacts) and C(HOST/NAME/job.log).
          - In that path, C(/) and C($) become C(%2F) and C(%24).
        type: raw
      sandbox_build_live:
        description: Stream the output to the controller while the job runs.
        type: bool
      sandbox_build_env:
        description: Environment variables for every step.
        type: dict
      sandbox_build_secrets:
        description: Secret environment variables for every step. Their values are masked in the result and the log.
        type: raw
      sandbox_build_cache:
        description: The caches, as in the C(cache) option of C(sandbox_run).
        type: list
        elements: raw
      sandbox_build_writable:
        description: Additional directories to make writable.
        type: list
        elements: str
      sandbox_build_max_output:
        description: How much of each step's output to return.
        type: raw
      sandbox_build_timeout:
        description: The job's timeout.
        type: raw
      sandbox_build_network:
        description: The sandbox's network access, V(none) or V(bridge).
        type: str
      sandbox_build_allow:
        description: The destinations that the job may reach.
        type: list
        elements: str
      sandbox_build_credentials:
        description: The credentials that the proxy adds, as in the C(credentials) option of C(sandbox_run).
        type: raw
      sandbox_build_registry_auth:
        description: Logins for pulls, as in the C(registry_auth) option of C(sandbox_run).
        type: raw
      sandbox_build_upstream_proxy:
        description: The HTTP proxy through which the allow-list's proxy gets out.
        type: raw
      sandbox_build_upstream_no_proxy:
        description: What is reached without the upstream proxy.
        type: raw
      sandbox_build_proxy_ca_path:
        description: A file on the build host, with further authorities for the servers that the proxy verifies.
        type: raw
      sandbox_build_proxy_image:
        description: The image of the proxy that enforces the allow-list.
        type: str
      sandbox_build_docker:
        description: Give the job a Docker engine of its own.
        type: bool
      sandbox_build_docker_image:
        description: The image of that engine.
        type: str
      sandbox_build_trust_image:
        description: With V(false), no promise rests on the job's images.
        type: bool
      sandbox_build_services:
        description: The service containers, as in the C(services) option of C(sandbox_run).
        type: list
        elements: raw
      sandbox_build_memory:
        description: The memory limit.
        type: raw
      sandbox_build_cpus:
        description: The CPU limit.
        type: float
      sandbox_build_pids:
        description: The limit on processes.
        type: int
      sandbox_build_disk:
        description: The size limit of each of the sandbox's volumes.
        type: raw
      sandbox_build_user:
        description: The user that the steps run as.
        type: str
      sandbox_build_read_only:
        description: With false, the steps can change the whole system.
        type: bool
      sandbox_build_setup:
        description: A script that prepares the image once.
        type: raw
      sandbox_build_setup_max_age:
        description: How long the prepared image is reused.
        type: raw
      sandbox_build_labels:
        description: Additional labels for the sandbox.
        type: dict
      sandbox_build_runtime:
        description: The container runtime.
        type: str
      sandbox_build_pull:
        description: When to pull the image.
        type: str
      sandbox_build_keep:
        description: With V(on_failure), a failed job's sandbox is stopped and kept for debugging.
        type: str
      sandbox_build_max_size:
        description: The maximum total size of the artifacts.
        type: raw
      sandbox_build_max_files:
        description: The maximum number of files, directories and links in the artifacts.
        type: int
      sandbox_build_api_timeout:
        description: The timeout for each short engine API call.
        type: raw
      sandbox_build_label_prefix:
        description: The prefix of the sandbox's labels.
        type: str
      sandbox_build_docker_host:
        description:
          - The engine's address, as the build host sees it. The default is C(sandbox_docker_host), or else what the role
            C(sandbox_host) has reported.
        type: str
