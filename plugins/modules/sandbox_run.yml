---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION:
  module: sandbox_run
  version_added: 0.1.0
  short_description: Run a whole job in a sandbox, in one task
  description:
    - Runs the O(setup), creates a sandbox, restores the O(cache), clones O(git), copies O(src) in, runs the O(steps),
      fetches the O(artifacts) and saves the cache. The module then removes the sandbox and verifies the removal.
    - Each step has C(CI=true), C(CI_PROJECT_DIR) and C(PYTHONUNBUFFERED=1), and with O(git) also C(CI_COMMIT_SHA) and
      C(CI_COMMIT_REF_NAME). O(env) overrides each.
    - After a step fails, only steps whose C(when) is V(on_failure) or V(always) run. Artifacts are fetched from a
      failed job too, but not from a cancelled job.
    - The teardown runs however the job ends, even when Ansible would skip an C(always) block. If the module is killed,
      a watchdog process removes the sandbox.
    - If the teardown fails, the task fails even if the job succeeded. If the job failed too, both failures are
      reported.
  extends_documentation_fragment:
    - buildhost.sandbox._common
    - buildhost.sandbox._common.create
    - buildhost.sandbox._common.exclude
    - buildhost.sandbox._common.limits
    - buildhost.sandbox._common.steps
    - buildhost.sandbox._common.files_on
    - buildhost.sandbox._common.live
  options:
    name:
      description: The sandbox's name. By default a new name is generated. The name of an existing sandbox is refused.
      type: raw
    ttl:
      description:
        - The sandbox's time to live, also called its lease. When the lease expires, the sandbox stops itself. The
          default is O(timeout), plus 20m, plus ten times O(api_timeout).
      type: raw
    src:
      description:
        - A directory whose contents are copied to C(/work/repo), on the machine that O(files_on) names, or a list of up
          to 100. Each is copied over the ones before it, over the checkout of O(git), and over a restored O(cache).
        - A git directory in it arrives without the logins in its configuration and logs.
        - Its C(config), C(config.worktree) and the files that they include lose a URL's login and query,
          C(credential.*), C(extraheader), C(sshCommand), and keys that end in C(token), C(password) or the like.
          C(FETCH_HEAD), C(logs/) and git's other notes lose a URL's login and query, and a reftable loses its reflog.
          Commits, tracked files and hooks are sent as they are.
      type: raw
    git:
      description:
        - A repository to clone into C(/work/repo), with its C(.git). The clone runs in a container of O(proxy_image) that
          can reach only the repository's host, so the job's image needs no git.
        - An entry of O(credentials) for that host serves the clone. The job gets no access to the host unless O(allow)
          lists it.
        - No hook or filter runs, so Git LFS files stay pointers. Repositories with SHA-256 ids are not supported.
        - The steps get C(safe.directory=*) through C(GIT_CONFIG_COUNT), so git 2.38 and later works for any user.
      type: dict
      suboptions:
        repo:
          description:
            - Required. An C(https), C(http) or C(ssh) URL, or the form C(user@host:path). A password in it is treated
              as a credential for the clone alone.
          type: raw
        version:
          description: A branch, a tag, a commit, or a ref such as V(refs/pull/7/head). The default is the remote's HEAD.
          type: raw
        depth:
          description:
            - How many commits to fetch, with their tags. V(0) fetches the whole history of all branches, as
              C(git describe) needs if the last tag is older.
          type: int
          default: 20
        recursive:
          description:
            - Fetch submodules too, from the repository's host and from hosts in O(allow).
            - Each submodule gets its own C(.git) directory. Its URL must be C(https), C(http) or C(ssh).
          type: bool
          default: false
        key:
          description: For ssh, the text of a private key that has no passphrase.
          type: raw
        known_hosts:
          description: For ssh, the text of a C(known_hosts) file. A host key that is not in it is refused.
          type: raw
    artifacts:
      description:
        - Up to 200 paths or glob patterns under C(/work/repo), to fetch to the same relative paths under O(dest). The
          module stops the sandbox first, and then follows the rules of M(buildhost.sandbox.sandbox_fetch).
        - In a pattern, C(*), C(?) and C([a-z]) match within a file name, including a leading dot, C(**) matches any
          number of directories, and C({a,b}) either word. An entry that starts with C(!) leaves out what earlier ones
          matched. Wildcards do not follow symbolic links. A file whose name is the pattern itself is one more match.
        - A pattern may have 4096 characters, and 256 expansions of its braces. If one artifact fails, those that were
          already fetched stay.
        - A link that an entry names or matches arrives as what it leads to. Several links to one file may arrive as
          hard links. A link inside a fetched directory stays a link if this job also fetches its target, and is
          otherwise listed in RV(refused).
        - The whole directory before the first wildcard is read, so make that part of the pattern as specific as you
          can.
        - Each entry is a path, or a mapping with C(path) and C(optional). An artifact that brings no file, such as an
          empty directory, is missing. A missing artifact fails the job unless it is optional. If the job has already
          failed, a missing artifact is only a warning.
      type: list
      elements: raw
      default: []
    dest:
      description:
        - The directory that O(artifacts) are fetched to. It is created if it does not exist.
        - What an earlier run of the same job wrote there is removed, even if this run fails, unless it has been changed
          since. The same job is the same O(name) on the same host, or without one the same task, host and loop item.
          Without a O(name), only what this run's O(artifacts) cover is removed. The record of it is in C(.sandbox-runs).
        - Renaming such a task, or adding a task of the same name to its file, makes it another job. A task with no
          O(name) that is ad hoc, C(async), a copy of another task or called by its short name is the same job only with
          exactly the same options.
        - Check mode and refused options remove nothing. If this directory is the job's O(src), a file that was there
          before the job wrote it is never removed. If the module is killed on the host, the earlier files stay until
          the next run.
        - All other files stay. For each artifact that matches one, a warning names the first. That search looks at no
          more than 100,000 entries.
      type: path
    log_path:
      description:
        - The job's log. It begins with the time, the job, the host and the image, has the output of each step that
          sets no C(log_path) of its own, and ends with the verdict and C(msg). A job appends to a log that exists.
        - With O(files_on=controller), this file is on the controller, and its directory is created. A C(log_path) set
          on a step is always on the build host.
        - After each step, the job waits for the controller to write the log. It waits for its remaining time, but at
          least O(api_timeout) and at most 10m. If the log cannot be written, the step fails even with C(allow_failure).
        - A job whose options or paths are refused writes nothing.
      type: path
    secrets:
      description:
        - Secret environment variables for every step. Every secret in the job is masked in the output of all steps.
      type: dict
    max_output:
      description:
        - The C(max_output) for every step that does not set its own.
        - If the job fails and neither it nor a step sets this option, a stream of over 1MiB from a step that passed is
          cut to 32KiB, because Ansible prints the whole result. The log is not affected.
      type: raw
      default: 1MiB
    cache:
      description:
        - Up to 20 caches, stored in volumes on the engine. The job gets a private copy of each cache before O(src) is
          copied in.
        - Without C(save), the job's changes to a cache never reach another job. Saving is atomic, and replaces what was
          saved under the same key before.
        - Entries are restored in order, and where paths overlap the later entry's file wins. After a restore, all of
          O(src) gets one time, later than anything cached.
        - If a cache cannot be restored or saved, the module warns and continues, unless the workspace may hold a part
          of it. The image needs GNU coreutils or BusyBox in C(/bin) or C(/usr/bin). With coreutils, it needs C(find)
          only to restore files that are dated in the future.
        - The image's own C(cp -a) makes the copy, and BusyBox's keeps only whole seconds. Cached files that are dated
          in the future get the time of the restore.
        - A stored cache is not replaced if this job failed to restore it, or removed one of its paths. Simultaneous
          copies can together pass the disk's reserve.
      type: list
      elements: dict
      default: []
      suboptions:
        key:
          description:
            - Required. The cache key, a string of up to 512 bytes. Every job with the same engine and O(label_prefix)
              can read the cache.
          type: raw
        paths:
          description:
            - Required. Up to 200 directories, files or patterns as in O(artifacts), below C(/work/repo) or the user's
              home, C(~). With a pattern, the directory before its first wildcard is read once more.
            - The matches of the patterns must fit in 2000 files or directories.
          type: list
          elements: str
        fallback_keys:
          description:
            - Up to 20 keys to try, in order, if nothing is saved under C(key). A key must match exactly, not as a
              prefix.
          type: list
          elements: raw
          default: []
        restore:
          description: With V(false), the job starts without this cache, and may still save it.
          type: bool
          default: true
        save:
          description: Save the paths under C(key), as C(when) says. Enable this only for trusted code.
          type: bool
          default: false
        when:
          description:
            - Which jobs save a cache that has C(save). None does if it is cancelled, if it ends before its first
              step, if a step was killed, or if its sandbox was not seen to stop.
          type: str
          choices: [on_success, on_failure, always]
          default: on_success
        max_size:
          description:
            - If the cache takes more disk space than this, the module warns and does not save it. A sparse file counts
              in full if the image's C(cp) is BusyBox's, which fills the holes.
          type: raw
          default: 10GiB
    extra_options:
      description:
        - More of this module's options, as one dictionary. They override the task's other options and
          C(module_defaults). Unlike a template in C(args), this does not make Ansible print a warning.
      type: dict
    staging_dir:
      description:
        - With O(files_on=controller), the directory on the build host that buffers the log until the controller has
          received it. The buffer is an unnamed temporary file.
      type: path
      default: /var/tmp
    keep:
      description: Whether to keep the sandbox after the job.
      type: str
      choices:
        never: Always remove the sandbox.
        on_failure:
          If the job fails, stop the sandbox and keep it for debugging. If the job is cancelled or stopped for
          filling the engine's disk, or the clone fails, or a service does not become ready,
          the sandbox is still removed. The message ends with the command that opens a shell in a kept sandbox, to be
          run on the build host. The services, the proxy and the inner engine stay stopped, so that shell has no
          network. It works until O(ttl) runs out.
      default: never
    timeout:
      description:
        - The job's timeout, from the pull, the setup and the clone to the end of the last step. After that, fetching artifacts and
          saving caches get 10m together, and the teardown gets another 10m.
      type: raw
      default: 1h
  attributes:
    check_mode:
      support: partial
      details: Checks the options, the paths and the name, runs nothing, and reports a change.
    diff_mode:
      support: none
    idempotent:
      support: none
  notes:
    - If a step fails, C(msg) shows the end of its output. There, as in RV(steps) and the log, only C(secrets) and
      credentials are masked.
    - Each job writes one entry to the host's journal or syslog, unless the task has C(no_log).
    - Of the options, that entry has only the name, the labels and the image. A module that is killed, or is given an
      unknown option, writes none.
    - A background process must redirect its output, as in C(server >server.log 2>&1 &). The engine closes a step's
      stdout and stderr when the step ends, and a process that writes to them afterwards dies.

EXAMPLES: |
  - name: Build a project, and get its results
    buildhost.sandbox.sandbox_run:
      image: debian:12
      src: ~/project
      steps:
        - name: build
          script: sh build.sh
          timeout: 10m
      artifacts:
        - out
        - path: coverage.xml
          optional: true
      dest: ~/artifacts

RETURN:
  name:
    description: The sandbox's name. Null if the options were refused.
    returned: always
    type: str
  commit:
    description: The id of the commit that O(git) has checked out, or null.
    returned: always
    type: str
  rc:
    description:
      - The exit code of the setup or step that failed the job, or V(0) if none did. V(124) after a timeout, V(130)
        after a cancellation, or null if no exit code is known.
      - ansible-core 2.22 drops a null C(rc) from a task's result, so test it as C(result.rc | default(none)).
    returned: always
    type: int
  failure_kind:
    description:
      - Null if the job passed. Otherwise the kind of its first failure, which is V(step), V(timeout), V(limit),
        V(service), V(source), V(setup), V(artifact), V(cancelled), V(input) or V(infrastructure).
      - V(infrastructure) is the engine's or the host's failure, and the kind that a retry may cure.
    returned: always
    type: str
  duration:
    description: The seconds from the job's start to the end of its teardown.
    returned: always
    type: float
  services:
    description: If the job failed, the C(name) of each service and the last 40 lines of its C(output).
    returned: always
    type: list
    elements: dict
  timed_out:
    description: Whether the job ended because a step or the job itself timed out.
    returned: always
    type: bool
  steps:
    description:
      - Each step that was started, with its C(name) and all return values of M(buildhost.sandbox.sandbox_exec).
    returned: always
    type: list
    elements: dict
  cache:
    description:
      - For each entry of O(cache), its C(key), C(restored_from) (the key that was restored, or null) and C(saved)
        (whether the cache was saved).
    returned: always
    type: list
    elements: dict
  egress:
    description:
      - Each destination that the job requested through the O(allow) proxy, as C(host), C(port), C(allowed), C(count)
        and C(error), which says why an allowed destination could not be reached, or is null.
      - At most 200 destinations are listed, refused destinations first. A tunnel, such as an HTTPS connection, counts
        as one request. The host names come from the code in the sandbox, so do not trust them.
      - Only the first 100,000 requests are counted. The list may be empty for a cancelled job.
    returned: always
    type: list
    elements: dict
  dead_services:
    description:
      - The names of the services that died during the job. Each fails the job, unless it exited with code 0 or has
        C(allow_failure).
    returned: always
    type: list
    elements: str
  usage:
    description:
      - The sum of the steps' C(cpu_seconds), and the highest C(peak_memory) and C(disk) of any step. Only C(disk)
        counts services.
    returned: always
    type: dict
  kept:
    description: The containers, volumes and networks kept because of O(keep=on_failure), as C(kind), C(id) and C(name).
    returned: always
    type: list
    elements: dict
  # The rest is written by dev/sync_returns.py. Edit dev/returns.yml instead.
  files:
    description: The number of files and links fetched, including those that the destination already had.
    returned: always
    type: int
  bytes:
    description: The total size of the fetched files, in bytes.
    returned: always
    type: int
  refused:
    description: The first 1000 entries that the fetch left out, as C(path) and C(reason).
    returned: always
    type: list
    elements: dict
  refused_count:
    description: The total number of entries that the fetch left out.
    returned: always
    type: int
  disk_enforcement:
    description:
      - V(quota) if the kernel shows a quota of C(disk) on the workspace, or V(measured) if only measuring limits the
        sandbox. Null if the task ended before that was known.
    returned: always
    type: str
  user_namespace:
    description:
      - Whether the engine maps the sandbox's root to an unprivileged user of the host, as a rootless engine and
        Docker's C(userns-remap) do. Null if no sandbox was started.
    returned: always
    type: bool
  setup:
    description:
      - With O(setup), the name of the prepared C(image), whether it was C(reused), and the C(duration) in seconds.
        After a failure C(image) is null.
      - Null without O(setup), in check mode, and if the task ended earlier.
    returned: always
    type: dict
  changed:
    description: Whether the task changed anything on the host, even if it then failed.
    returned: always
    type: bool
  cancelled:
    description: Whether the task was cancelled by a signal or by losing the controller.
    returned: always
    type: bool
  failures:
    description:
      - The first 25 engine operations that failed, as C(op), C(ref), C(code), C(message) and C(timed_out).
      - C(code) is the engine's HTTP status, V(124) for a timeout, or V(0) if the engine did not reply.
    returned: always
    type: list
    elements: dict
  failure_count:
    description: The total number of failed engine operations, even above 25. Each fault is counted once.
    returned: always
    type: int
  quoted_lines:
    description: The lines of C(msg) that quote a command's or a service's output, as the start and end of each slice.
    returned: always
    type: list
  remaining:
    description: Each container, volume or network not known to be gone or stopped, as C(kind), C(id) and C(name).
    returned: always
    type: list
    elements: dict
  verified:
    description: Whether the task could read the engine's state at the end, to check the result.
    returned: always
    type: bool
