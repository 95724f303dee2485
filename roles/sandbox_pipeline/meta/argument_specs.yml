---
argument_specs:
  main:
    short_description: Run a repository's own GitLab pipeline on the build hosts
    description:
      - Each host of the play gets a worker for the run. A job starts as soon as its needs have ended and a host has a
        free slot. The role fails unless the pipeline passed.
      - The pipeline passes exactly when every job that GitLab would have run has run here, and passed or may fail. An
        unsupported job keeps it from passing, unless it has C(allow_failure) or is in O(sandbox_pipeline_skip). A
        pipeline whose rules leave no job does not pass.
      - Check mode runs no job, and leaves the results as they are. It lists each job's stage, image and needs, why a
        job is unsupported, and what is left out.
      - A host that is down from the start is a warning. A host that fails takes no more jobs. A job that it could not
        begin, and a job's C(retry), move to another host. An attempt whose teardown was not verified still fails the
        pipeline.
      - The checkout, artifacts and caches reach each host through the controller, and wait in the host's C(staging_dir)
        until the run ends. Jobs get artifacts as they were made, links included.
    options:
      sandbox_pipeline_repo:
        description:
          - The repository's URL, as C(repo) in the C(git) option of C(sandbox_run).
          - It is cloned once, and again only for more history, submodules, LFS or C(compare_to).
        type: raw
      sandbox_pipeline_version:
        description:
          - A branch, a tag, a commit or a ref. Every job gets the same commit. A commit is the branch or tag that is at
            it, and the default branch wins. Any other commit needs O(sandbox_pipeline_ref).
          - The default is the repository's default branch. An empty value is refused.
          - A request's C(head) is run as it is, and not merged into its target.
        type: raw
      sandbox_pipeline_src:
        description:
          - A directory on the controller, in place of a repository. It is read once. In a git checkout, jobs get the
            files that git does not ignore, and a C(.git) with no login.
          - The files are as they are now, and the C(.git) has the history but no hook or stash. A folder of a checkout
            gets no C(.git), and a sparse checkout is refused. A directory that is in no checkout counts as a push to
            C(main).
          - C(exclude) in O(sandbox_pipeline_options) leaves out more.
        type: raw
      sandbox_pipeline_target:
        description:
          - The branch to merge into. With it, this is a merge request. For a version C(refs/merge-requests/N/...) or
            C(refs/pull/N/...), the default is the repository's default branch.
          - A merge request has the jobs of both pipelines that GitLab could start, the request's and its branch's. Its
            branch never counts as the default branch. C(changes) is git's diff against the merge base, and the checkout
            has C(origin/TARGET).
        type: raw
      sandbox_pipeline_ref:
        description: >-
          The branch or tag, where the version is a commit or a request's ref. If a request's branch is not known, every
          job runs that some branch name would get. It only names the code that the version has chosen.
        type: raw
      sandbox_pipeline_before:
        description: For a push, the commit before it. Without it the branch is new, and C(changes) is true.
        type: raw
      sandbox_pipeline_file:
        description:
          - The pipeline's file in the repository.
          - Nothing runs if the file is invalid, by a check less strict than GitLab's, or if it is over one of the
            limits below.
          - A file may have 1MiB, and all files 4MiB. There may be 150 includes, which are fetched within 10 minutes and
            32MiB.
          - Values may nest 64 levels deep, C(extends) 11 and C(!reference) 10. Aliases, C(extends) and C(!reference)
            may expand to 32MiB, and so may the translated jobs.
          - There may be 1,000 jobs, 200 of them from one C(parallel), and 10 services in a job. There may be 10 values
            of C(compare_to), and 10 choices of submodules.
          - An input within a text, and an expanded variable, may have 100KiB, and all of a job's variables 1MiB. An
            expression or a regular expression may have 10,000 characters, and counts up to 1,000.
          - A match of a regular expression gets 1s of processor time, and the whole translation 8s.
        type: str
        default: .gitlab-ci.yml
      sandbox_pipeline_config:
        description:
          - A pipeline file on the controller, in place of the repository's. A stranger cannot edit it.
          - Without it, a stranger can edit the file that judges the change.
          - Its jobs take no keys, defaults or variables from the project's files that it includes, unless they extend
            or refer to them.
        type: raw
      sandbox_pipeline_jobs:
        description:
          - Run only these jobs, and those that they need. A manual job runs only if it is named here.
          - An include that cannot be read keeps the pipeline from passing, whichever jobs you name.
        type: raw
      sandbox_pipeline_skip:
        description:
          - Patterns of jobs and includes that you accept as not run. They do not keep the pipeline from passing, and
            the jobs that need them still run.
          - An include is not fetched if an entry names it in full, or is a pattern that starts with C(include:).
        type: raw
      sandbox_pipeline_retry:
        description:
          - Run only what did not pass in the run that is in O(sandbox_pipeline_dest), on its commit and with its
            artifacts. The source, the version and the trust must be given as they were.
          - What has been pushed since does not count. With O(sandbox_pipeline_src), the retry uses that run's copy of
            the directory. Until a run has passed in full, C(.pipeline) in the results keeps what a retry needs.
          - You may change O(sandbox_pipeline_options), O(sandbox_pipeline_allow) and O(sandbox_pipeline_jobs). A job
            that your changes alter runs again too, with the jobs that need it. So does a job that pushed to the
            stand-in for O(sandbox_pipeline_registry), with all jobs after it.
        type: bool
        default: false
      sandbox_pipeline_variables:
        description:
          - The pipeline's variables, which override the file's own and GitLab's. Jobs can read them, so put no secret
            here.
          - They also tell what only a forge knows, such as C(CI_MERGE_REQUEST_LABELS) or C(CI_PROJECT_VISIBILITY).
            Where a rule depends on such a variable that you have not set, the strictest outcome counts.
        type: raw
      sandbox_pipeline_secrets:
        description:
          - A list of C({name, value, jobs, file}), which only a trusted pipeline's jobs get. C(jobs) are patterns of
            job names, by default all. With C(file), the variable is the path of a file that holds the value.
          - A rule can test whether a secret is set, and never sees its value. Secrets are masked in logs, but not in
            artifacts. A run that is not trusted says which secrets it has held back.
        type: raw
      sandbox_pipeline_options:
        description:
          - Options of C(sandbox_run) for every job. They may differ by host, but C(image), C(timeout) and C(env) are
            read from the first. C(image) is for jobs that name none, and is always allowed. C(timeout), by default 1h,
            is the most that a job gets.
          - Each service gets C(memory), C(cpus) and C(pids) too. A job can raise C(ulimit -n) up to the engine's own
            limit, and use a C(ping) that needs no raw socket.
          - C(git) takes C(key), C(known_hosts), C(depth) and C(recursive). A submodule could name any repository that
            the clone's login may read, so with a login, submodules need C(recursive) or a trusted pipeline.
          - C(exclude) is for O(sandbox_pipeline_src), and C(secrets) need a trusted pipeline.
          - C(docker) is your consent that a job which names Docker's image, has a C(docker:dind) service or runs
            C(docker) gets an engine of its own on that host. Without it, such a job is unsupported. The file's
            variables for the service's address and TLS are replaced, and the service's C(command) is ignored.
          - With C(keep=on_failure), a failed job's message ends with the command that opens a shell in its sandbox.
            That shell has no network, and works until C(ttl) runs out.
        type: raw
      sandbox_pipeline_allow:
        description:
          - Hosts that are added to C(allow) in O(sandbox_pipeline_options). The file C(allow.json) in the results sets
            it.
          - Jobs reach no other host. To learn the list, run a commit that you trust with V(*), which admits every
            public host. C(allow.json) then names the hosts that its jobs and includes reached.
        type: raw
      sandbox_pipeline_images:
        description:
          - Patterns of the images that the file may name, such as C(python) or C(registry.example.org/ci/*). They may
            be local or private, and are trusted unless only C(*) matches them. Without this, the file may name any
            image that anyone can pull from a large public registry, the repository's own, or a host in the allow-list.
          - The allow-list's V(*) admits no registry, as the engine pulls past the proxy. For each job with such an
            image, the registry is asked with no login. An image from GitLab's dependency proxy is taken from Docker
            Hub.
          - Of those images, only Docker's official ones are trusted. They must have come from Docker Hub, which Podman
            and Docker's containerd store cannot tell. A job with any other runs with C(trust_image=false), so its host
            needs the proxy's image.
        type: raw
      sandbox_pipeline_registry:
        description:
          - The project's container registry, for C(CI_REGISTRY) and C(CI_REGISTRY_IMAGE). The default is the git host's
            name with C(registry.) before it.
          - In a run that is not trusted, C(docker push) to it publishes nothing. It goes to a stand-in that accepts any
            login and lasts for the run. A later job on any host can pull such an image, or name it as its C(image) or a
            service, which is then not trusted. Each job with an engine gets a copy of all of them, which counts for
            C(disk).
          - A name that the run has not pushed comes from the real registry, if the allow-list has that. Tools that talk
            to a registry themselves, such as kaniko, skopeo or C(docker manifest), do not see the stand-in. Any other
            registry in the allow-list gets a job's pushes, if it accepts them.
          - A trusted run pushes to the real registry. Allow it, and give C(CI_REGISTRY_USER) and
            C(CI_REGISTRY_PASSWORD) as secrets. An image that an earlier job may have pushed is pulled even if the host
            has it, so the host needs a login too, as in C(registry_auth).
        type: str
      sandbox_pipeline_includes:
        description:
          - Other places for what the file includes. A key is a project, a component, a URL, the start of URLs up to a
            slash, or C(templates). Its value is a URL, or a directory on the controller. Any other include is fetched
            from the repository's host or a host in the allow-list, with a login only in a trusted pipeline.
          - Templates come from GitLab's own repository, so they need C(gitlab.com) in the allow-list. A URL for
            C(templates) that does not end in C(.git) is the folder of the templates.
          - A directory serves every ref. A component's C(@1), C(@1.2) and C(@~latest) are its highest such tag,
            released or not. A C(remote) needs git 2.38 or later in the proxy's image.
          - An include that cannot be had is an unsupported job. A retry fetches includes anew.
        type: raw
        default: {}
      sandbox_pipeline_trusted:
        description:
          - Whether jobs get secrets, caches are saved for later pipelines, and C(CI_COMMIT_REF_PROTECTED) is true.
          - Set it only for code that has been reviewed. Any other run still reads those caches.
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
        description:
          - The host's tags. A job goes to a host that has its C(tags), if there is one. A job whose tags name another
            system or processor is otherwise unsupported.
          - Other tags that no host has are ignored.
        type: raw
      sandbox_pipeline_dest:
        description:
          - The directory on the controller that gets the results. A relative path starts where you run Ansible.
          - It gets C(index.html), C(junit.xml), C(summary.json), C(allow.json), and each job's C(JOB/job.log) and
            C(JOB/artifacts). The page links to the stranger's artifacts, so do not serve it from a domain that has
            logins.
          - A run replaces the last run's results, but for files that you have added or changed. It refuses to write
            over anything else, or to share the directory with a run that has not ended. A run whose inventory has no
            host leaves the directory as it was.
        type: str
        default: results
