---
argument_specs:
  main:
    short_description: Run a repository's own GitLab pipeline on the build hosts
    description:
      - Each host of the play gets a worker for the run. A job starts as soon as its needs have ended and a host has a
        free slot. The role fails unless the pipeline passed.
    options:
      sandbox_pipeline_repo:
        description: The repository's URL, as C(repo) in the C(git) option of C(sandbox_run).
        type: raw
      sandbox_pipeline_version:
        description: >-
          A branch, a tag, a commit or a ref. Every job gets the same commit. A commit is the branch or tag that is at
          it, and the default branch wins. Any other commit needs O(sandbox_pipeline_ref).
        type: raw
      sandbox_pipeline_src:
        description: >-
          A directory on the controller, in place of a repository. It is read once. In a git checkout, jobs get the
          files that git does not ignore, and a C(.git) with no login.
        type: raw
      sandbox_pipeline_target:
        description: >-
          The branch to merge into. With it, this is a merge request. For a version C(refs/merge-requests/N/...) or
          C(refs/pull/N/...), the default is the repository's default branch.
        type: raw
      sandbox_pipeline_ref:
        description: >-
          The branch or tag, where the version is a commit or a request's ref. If a request's branch is not known, every
          job runs that some branch name would get.
        type: raw
      sandbox_pipeline_before:
        description: For a push, the commit before it. Without it the branch is new, and C(changes) is true.
        type: raw
      sandbox_pipeline_file:
        description: The pipeline's file in the repository.
        type: str
        default: .gitlab-ci.yml
      sandbox_pipeline_config:
        description: A pipeline file on the controller, in place of the repository's. A stranger cannot edit it.
        type: raw
      sandbox_pipeline_jobs:
        description: Run only these jobs, and those that they need. A manual job runs only if it is named here.
        type: raw
      sandbox_pipeline_skip:
        description: >-
          Patterns of jobs and includes that you accept as not run. They do not keep the pipeline from passing, and the
          jobs that need them still run.
        type: raw
      sandbox_pipeline_retry:
        description: >-
          Run only what did not pass in the run that is in O(sandbox_pipeline_dest), on its commit and with its
          artifacts. The source, the version and the trust must be given as they were.
        type: bool
        default: false
      sandbox_pipeline_variables:
        description: >-
          The pipeline's variables, which override the file's own and GitLab's. Jobs can read them, so put no secret
          here.
        type: raw
      sandbox_pipeline_secrets:
        description: >-
          A list of C({name, value, jobs, file}), which only a trusted pipeline's jobs get. C(jobs) are patterns of job
          names, by default all. With C(file), the variable is the path of a file that holds the value.
        type: raw
      sandbox_pipeline_options:
        description: >-
          Options of C(sandbox_run) for every job. They may differ by host, but C(image), C(timeout) and C(env) are read
          from the first. C(image) is for jobs that name none, and is always allowed. C(timeout), by default 1h, is the
          most that a job gets. C(git) takes C(key), C(known_hosts), C(depth), and C(recursive) to allow submodules
          beside a login. C(exclude) is for O(sandbox_pipeline_src), and C(secrets) need a trusted pipeline.
          C(docker) is your consent that jobs which need Docker get an engine of their own on that host. Unless the run
          is trusted, they push to a stand-in for C(CI_REGISTRY), from which later jobs can pull.
        type: raw
      sandbox_pipeline_allow:
        description: >-
          Hosts that are added to C(allow) in O(sandbox_pipeline_options). The file C(allow.json) in the results sets
          it.
        type: raw
      sandbox_pipeline_images:
        description: >-
          Patterns of the images that the file may name, such as C(python) or C(registry.example.org/ci/*). They may be
          local or private, and are trusted unless only C(*) matches them. Without this, the file may name any image
          that anyone can pull from a large public registry, the repository's own, or a host in the allow-list.
        type: raw
      sandbox_pipeline_registry:
        description: >-
          The project's container registry, for C(CI_REGISTRY) and C(CI_REGISTRY_IMAGE). The default is the git host's
          name with C(registry.) before it.
        type: str
      sandbox_pipeline_includes:
        description: >-
          Other places for what the file includes. A key is a project, a component, a URL, the start of URLs up to a
          slash, or C(templates). Its value is a URL, or a directory on the controller. Any other include is fetched
          from the repository's host or a host in the allow-list, with a login only in a trusted pipeline.
        type: raw
        default: {}
      sandbox_pipeline_trusted:
        description: >-
          Whether jobs get secrets, caches are saved for later pipelines, and C(CI_COMMIT_REF_PROTECTED) is true.
        type: bool
        default: false
      sandbox_pipeline_host_root:
        description: Run although the engine has no user namespace, so that a job's root is the host's.
        type: bool
        default: false
      sandbox_pipeline_slots:
        description: >-
          How many jobs a host runs at once. The default is its processors, or fewer if its memory does not hold that
          many jobs.
        type: raw
      sandbox_pipeline_tags:
        description: >-
          The host's tags. A job goes to a host that has its C(tags), if there is one. A job whose tags name another
          system or processor is otherwise unsupported.
        type: raw
      sandbox_pipeline_dest:
        description: >-
          The directory on the controller that gets the results. A relative path starts where you run Ansible.
        type: str
        default: results
