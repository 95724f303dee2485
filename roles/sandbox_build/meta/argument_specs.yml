---
argument_specs:
  main:
    short_description: Run a job on a source directory from the controller, and bring the results back
    description:
      - Sends a directory to each build host, runs M(buildhost.sandbox.sandbox_run) on it, and brings the artifacts and
        the log back to a folder per host, after a failure too.
      - A variable with no default is passed to the module's option of the same name, if it is set.
    options:
      sandbox_build_src:
        description: The directory on the controller. A relative path starts where Ansible was started.
        type: str
        required: true
      sandbox_build_image:
        description: The sandbox's image.
        type: str
        required: true
      sandbox_build_steps:
        description: The steps, as the module takes them.
        type: list
        elements: raw
        required: true
      sandbox_build_exclude:
        description: Glob patterns, as the module takes them. What they match does not leave the controller.
        type: list
        elements: str
        default: []
      sandbox_build_artifacts:
        description: The paths to bring back, as the module takes them.
        type: list
        elements: raw
        default: []
      sandbox_build_dest:
        description: The directory on the controller in which C(HOST/artifacts) and C(HOST/job.log) are replaced.
        type: str
        default: sandbox-results
      sandbox_build_staging_dir:
        description: A directory on the build host for the part of the log that is still on its way. That file has no name.
        type: str
        default: /var/tmp
      sandbox_build_name:
        description: The job's name, for a matrix. Its results then go to C(HOST/NAME/artifacts) and C(HOST/NAME/job.log).
        type: raw
      sandbox_build_live:
        description: Show the output as it comes.
        type: bool
      sandbox_build_env:
        description: Variables for every step.
        type: dict
      sandbox_build_secrets:
        description: Variables for every step, whose values are masked in the result and the log.
        type: raw
      sandbox_build_cache:
        description: The caches, as the module takes them.
        type: list
        elements: raw
      sandbox_build_writable:
        description: Further directories to make writable.
        type: list
        elements: str
      sandbox_build_max_output:
        description: How much of each step's output to return.
        type: raw
      sandbox_build_timeout:
        description: The job's deadline.
        type: raw
      sandbox_build_network:
        description: V(none) or V(bridge).
        type: str
      sandbox_build_allow:
        description: The destinations that the job may reach.
        type: list
        elements: str
      sandbox_build_proxy_image:
        description: The image with the allow-list's proxy.
        type: str
      sandbox_build_services:
        description: The services, as the module takes them.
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
        description: The limit on what is written to the workspace.
        type: raw
      sandbox_build_user:
        description: Who the steps run as.
        type: str
      sandbox_build_labels:
        description: More labels for the sandbox.
        type: dict
      sandbox_build_runtime:
        description: The container runtime.
        type: str
      sandbox_build_pull:
        description: When to pull the image.
        type: str
      sandbox_build_keep:
        description: V(on_failure) leaves a failed job's sandbox, stopped.
        type: str
      sandbox_build_max_size:
        description: The limit on the artifacts' size.
        type: raw
      sandbox_build_max_files:
        description: The limit on the artifacts' number.
        type: int
      sandbox_build_api_timeout:
        description: The deadline of one short engine call.
        type: raw
      sandbox_build_label_prefix:
        description: The prefix of the sandbox's labels.
        type: str
      sandbox_build_docker_host:
        description: The engine's address, as the build host sees it.
        type: str
