# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documentation that several modules share."""

from __future__ import annotations

from textwrap import indent

# The options of sandbox_exec, and of each step.
_COMMAND = r"""
argv:
  description:
    - The command as a list of arguments. Quote arguments that YAML would convert, such as V(3.10), V(010), V(33:33) or
      V(yes).
    - An argument that YAML read as a float is refused, unless it is between 0 and 1. Such a fraction, an integer or a
      boolean is converted, and its original spelling is lost.
    - Give exactly one of C(argv), C(command), C(shell) and C(script).
    - In the first three, each word or script must be under 128KiB, and all of them within 1MiB.
  type: list
  elements: raw
command:
  description:
    - The command as a string. It is split into arguments by shell rules, but runs without a shell.
    - An unquoted C(&&), C(||) or C(|) is refused. So is a word that ends with C(;) or C(&), or starts with a
      redirection, except the C(;) of find's C(-exec). A further line must be indented, start with C(-), or follow a
      backslash. Use C(script) for shell syntax, or quote what is meant as text.
  type: raw
shell:
  description: A string to run with C(/bin/sh -c). Only the exit code of its last command counts.
  type: raw
script:
  description:
    - A shell script, as a string or a list of up to 1000 lines. It runs in a single shell and stops at the first
      failing command, including a failure inside a pipeline.
    - The shell is bash if the image has bash, and otherwise C(/bin/sh). If the shell has no C(pipefail), a script that
      contains a pipe exits with code 2 before running anything. CRLF line endings are accepted.
    - Each list entry must be a complete command. If an entry fails, the script fails and C(msg) names the entry.
    - The script must be under 128KiB. A list's entry counts about 60 bytes extra, and a guarded C(a && b) or C(! a)
      about 40.
    - The script also stops if C(a) fails in C(a && b), or succeeds in C(! a). A chain is a condition, and does not stop
      it, if it starts with C(test), C([), C([[), C((() or C(!), has a C(||), or ends with C(break), C(continue),
      C(return) or C(exit).
    - C(set +e) turns this off for the rest of a string or of one entry. Each entry starts with C(set -e) again, and
      with C(pipefail) unless the list names that option.
    - A C(#!) line that names a program other than sh, bash, dash or ash is refused.
    - The module warns if C(exit 0) or C(exec) ends a list before its last entry.
  type: raw
secrets:
  description:
    - Secret environment variables for this command only. The size limits of C(env) apply. Secrets are not stored in the
      container.
    - Secret values are replaced with C(********) in C(stdout), C(stderr), C(msg) and the log. Each line of a multi-line
      value is also masked separately, if the line has eight characters or more.
    - Masking prevents accidental leaks. It covers shell quoting, URL encoding, JSON, base64 and the password of a URL,
      but does not stop code that means to reveal a secret. Artifacts and caches are not masked.
    - It also covers Python's C(repr). A URL's password and base64 are masked from eight characters on, unless the
      base64 is wrapped at under 16 columns. One encoding inside another is never masked.
  type: dict
stop_grace:
  description:
    - The grace period after a timeout, at most 5m. Every process of the command's user gets SIGTERM and has this long
      to exit. Output printed during the grace period is kept.
    - Afterwards the module always stops the sandbox, verifies the stop and reports a timeout. A cancelled task gets no
      grace period.
  type: raw
  default: 0
chdir:
  description:
    - The directory to run the command in. The default is the sandbox's working directory, and a relative path starts
      there.
  type: str
env:
  description:
    - Environment variables to add to those of the sandbox. At most 1000 variables, each under 128KiB, and 1MiB in
      total.
    - Integers and booleans are converted to strings, such as V(4), V(true) and V(false). Quote any other value that is
      not a string.
  type: dict
user:
  description:
    - The user who runs the command, as a quoted name or uid with an optional C(:group). The default is the sandbox's
      user.
    - Only the sandbox's user can write to the workspace. In a read-only sandbox root has no capabilities, so file
      permissions apply to root too.
    - Without quotes, YAML reads V(33:33) as the number 2013, and the module takes that for uid 2013.
    - Uid 65533 is refused. It is reserved for the process that stops the sandbox when its C(ttl) runs out.
  type: str
stdin:
  description:
    - The command's standard input, at most 64MiB.
    - The input may be binary, for example from the C(b64decode) filter. The command, C(chdir) and C(env) must be UTF-8.
  type: raw
stdin_add_newline:
  description: Append a newline to C(stdin).
  type: bool
  default: true
strip_empty_ends:
  description: Strip trailing newlines from C(stdout) and C(stderr).
  type: bool
  default: true
max_output:
  description:
    - How much of C(stdout) and of C(stderr) to return, at most 64MiB each.
    - Longer output is cut in the middle. Its start and its end each get half of the limit, and a line between them says
      how many bytes were cut.
    - For binary output the limit is a sixth of this value, but at least 4KiB, because each such byte takes six bytes in
      the result. Output counts as binary if over a quarter of it is control characters or invalid UTF-8.
    - This limit does not apply to C(log_path).
  type: raw
  default: 1MiB
log_path:
  description:
    - A log file on the build host, with mode 0600. The command's stdout and stderr are appended as they arrive, so you
      can follow them with C(tail -f).
    - The file's directory must exist, and the file must not be a symbolic link. The task fails if the log cannot be
      written.
  type: path
max_log:
  description: The maximum amount of output that this command may append to the log.
  type: raw
  default: 1GiB
"""


class ModuleDocFragment:
    DOCUMENTATION = r"""
author: The buildhost.sandbox maintainers
options:
  label_prefix:
    description:
      - The prefix of the labels that mark containers, volumes and networks as part of a sandbox. An object without the
        label C(PREFIX=1) is never changed.
      - Use V(ca.sandbox) to manage sandboxes created by the ca-sandbox tool.
    type: str
    default: buildhost.sandbox
  api_timeout:
    description:
      - The wall-clock timeout for each short engine API call, such as connect, list, inspect, create, start, stop or
        remove.
      - After the module's main work, the clean-up and the verification each get this long too.
      - A second signal does not interrupt the clean-up of a cancelled task.
    type: raw
    default: 60s
  docker_host:
    description:
      - The address of the Docker or Podman engine, as C(unix:///path) or C(tcp://host:port). Other schemes, including
        C(ssh://), are refused.
      - Falls back to E(DOCKER_HOST). Docker contexts are not read.
    type: str
    default: unix:///var/run/docker.sock
    aliases: [docker_url]
  api_version:
    description:
      - The Docker API version to use, 1.40 or later. V(auto) uses the engine's own, up to 1.51.
      - Falls back to E(DOCKER_API_VERSION).
    type: str
    default: auto
    aliases: [docker_api_version]
  tls:
    description:
      - Use TLS over TCP without checking the engine's certificate. O(validate_certs) takes precedence.
      - Falls back to E(DOCKER_TLS).
    type: bool
    default: false
  validate_certs:
    description:
      - Use TLS over TCP, and check the engine's certificate.
      - Falls back to E(DOCKER_TLS_VERIFY).
    type: bool
    default: false
    aliases: [tls_verify]
  ca_path:
    description:
      - The CA certificate that is used to verify the engine's certificate.
      - Falls back to C(ca.pem) in E(DOCKER_CERT_PATH).
    type: path
    aliases: [ca_cert, tls_ca_cert, cacert_path]
  client_cert:
    description:
      - The client's TLS certificate.
      - Falls back to C(cert.pem) in E(DOCKER_CERT_PATH).
    type: path
    aliases: [tls_client_cert, cert_path]
  client_key:
    description:
      - The file with the client's TLS key.
      - Falls back to C(key.pem) in E(DOCKER_CERT_PATH).
    type: path
    aliases: [tls_client_key, key_path]
attributes:
  check_mode:
    description: Can run in check mode, and predict its result without changing anything.
  diff_mode:
    description: Shows what it changes, or would change, in diff mode.
  idempotent:
    description: A second run with the same options changes nothing.
  action_group:
    description: Takes its defaults from C(group/buildhost.sandbox.sandbox) in C(module_defaults).
    support: full
    membership: [buildhost.sandbox.sandbox]
notes:
  - A duration is a number of seconds or a value with units, such as V(90), V(0.5), V(90s), V(30m), V(1h30m) or V(7d).
    The longest is 3650 days. Timeouts cannot be disabled.
  - A size is a number of bytes or has a unit, as in V(512m), V(4G) or V(1MiB). Every unit is a power of 1024.
requirements:
  - Python 3.9 or later, with the C(docker) SDK 5.0 or later, on the build host
  - With C(requests) 2.32 or later, SDK 7.1 or later; with C(urllib3) 2, SDK 6.1 or later
  - Docker 20.10 or later, or Podman's Docker-compatible service
"""

    NAME = r"""
options:
  name:
    description:
      - The sandbox's name. Use 1 to 63 ASCII letters, digits, C(_), C(.) or C(-), starting with a letter or digit.
      - Quote a name that YAML would read as a number, such as V(1.10) or V(010).
    type: raw
    required: true
"""

    TEARDOWN = r"""
options:
  keep_volume:
    description:
      - Keep the volumes, and list them in RV(kept).
      - Anonymous volumes are kept too. They have no labels, so no later task can find them.
    type: bool
    default: false
  retry_for:
    description:
      - How long to retry after a conflict that may be temporary, such as a volume in use. V(0) disables retries.
      - An API call that timed out is not retried.
    type: raw
    default: 5s
  timeout:
    description:
      - The wall-clock timeout for listing and removing. The final listing, which verifies the removal, gets
        O(api_timeout) in addition.
    type: raw
    default: 10m
attributes:
  check_mode:
    support: full
    details:
      Returns in RV(removed) what a real run would remove, and warns if a container outside the sandbox is using any of
      it.
  diff_mode:
    support: full
  idempotent:
    support: full
notes:
  - If the engine refuses to remove an object, the module still tries the others. A final listing decides the result. An
    object that is gone counts as removed, whoever removed it. An object that is still listed is a failure, even if the
    engine reported success.
  - If a container outside the sandbox uses the sandbox's volume or network, the module names that container and never
    changes it.
"""

    CREATE = r"""
options:
  image:
    description:
      - The container image. It must have C(/bin/sh), and C(date) and C(sleep) in C(/bin) or C(/usr/bin). The sandbox
        uses these programs to stop itself when O(ttl) runs out.
      - The image's C(ENTRYPOINT), C(CMD), C(WORKDIR) and C(HEALTHCHECK) are ignored, and so is its C(USER) unless
        O(read_only=false). The image must not declare a C(VOLUME) below C(/work).
    type: str
    required: true
  read_only:
    description:
      - With V(false), the sandbox is the image as C(docker run) would give it. Commands run as the image's C(USER),
        with that user's own C(HOME), and can change the whole system. The changes last through restarts, count towards
        O(disk), and are removed with the sandbox.
      - Root can then install packages, add users and use C(su) and C(sudo). It has no other privileges, and no other
        user can become root. See RV(user_namespace) for what it is on the host.
      - If root kills every process, its container ends. If it breaks C(/bin/sh) or libc, a restart fails.
      - The image also needs bash, BusyBox, or C(env) from GNU coreutils 8.31 or later. V(false) is refused under
        gVisor.
      - If the job only needs more packages, prefer O(setup).
      - Root can forge the checks at a restart or a cut of the network, and C(usage) on a remote engine, since those are
        read from inside. It can also freeze later commands until they time out. On Podman that also hangs other tasks'
        listings, such as a prune's.
    type: bool
    default: true
  setup:
    description:
      - A script that prepares O(image), as a text or a list of lines. It runs once, as root on a writable copy of the
        image. The result is kept as an image, on which this sandbox and later ones run with their usual hardening.
      - The script gets the sandbox's network and limits. It gets no source, cache, service, O(env) or secret.
      - It starts in the scratch directory C(/work/repo). What it writes in C(/work) or in a C(VOLUME) of the image is
        not kept, and a read-only sandbox hides what it writes in C(/tmp), C(/var/tmp) and C(/run).
      - The image is made again when the script or the id of O(image) changes, or after O(setup_max_age). A script that
        fails keeps nothing. Every task on the engine shares the image, so the script must be trusted, and must not
        leave a secret in it.
      - It needs of the image what O(read_only=false) needs, and is refused under gVisor.
      - The script runs in a sandbox of its own, which a prune by O(labels) reaches, and a destroy by name does not.
        Tasks that start together each run the script.
      - The disk is not watched while the image is committed, and a task that is cancelled then can leave the finished
        image. A prune of caches can remove the image just before a task uses it, which fails that task.
    type: raw
  setup_max_age:
    description:
      - How long the image from O(setup) is reused, so that it gets updates. With V(0) it is made every time.
      - An existing sandbox keeps its image past this age.
    type: raw
    default: 7d
  pull:
    description: When to pull the image. A pull uses O(registry_auth), or else the module's user's Docker login.
    type: str
    choices: [missing, never, always]
    default: missing
  registry_auth:
    description: Logins for pulls. They go to the engine, and never into a sandbox.
    type: list
    elements: dict
    default: []
    suboptions:
      registry:
        description: The registry's host, with its port if the image's name has one. Docker Hub is V(docker.io).
        type: raw
      username:
        description: The user's name.
        type: raw
      password:
        description: The password or token.
        type: raw
  network:
    description:
      - The sandbox's network access.
      - On Docker before 26 with a name server on the host's loopback, cutting the network restarts the sandbox.
      - That restart empties C(/tmp), C(/var/tmp), C(/run) and C(/dev/shm), and keeps the volumes. It happens if the
        host's C(/etc/resolv.conf) names such a server, or cannot be read. A server that was removed from that file
        after the sandbox started is missed.
    type: str
    choices:
      none:
        No access except to O(allow) and O(services). An existing sandbox that has a network is disconnected without
        being recreated.
      bridge:
        The sandbox gets its own bridge network. It can reach the build host, and everything that the build host can
        reach.
    default: none
  allow:
    description:
      - An allow-list of up to 200 destinations that the sandbox may reach through a proxy. The sandbox has no other
        outbound access, and no query for another name leaves it.
      - V(files.example.org) allows that host on ports 80 and 443, even if it resolves to a private address.
        V(git.corp:22) and V(192.0.2.7:8081) allow that host or address on that port.
      - V(*.example.org) allows all subdomains and V(*) allows any host, but wildcards match only public addresses.
        Loopback and link-local addresses are always blocked.
      - The proxy variables are set, in upper and lower case, and your own C(no_proxy) is added to them. A client that
        ignores them, such as Java or ssh, reaches listed names on ports 80 and 443, and on the port of an entry that
        has a host name and a port. At most 50 entries may have that form.
      - A service that already listens on port 53, 80 or 443 keeps it, and gets the requests of tools that ignore the
        proxy variables. Port 80 stays free if no entry allows it.
      - A TLS greeting that names an unlisted host is refused. On ports other than 443, the proxy waits only a second
        for the greeting. It does not wait where the server speaks first, as for ssh, mail and MySQL.
      - The proxy uses the engine's default bridge and DNS. It tries one address of a name, and IPv6 is untested.
      - If an existing sandbox has an allow-list and you omit this option, the sandbox loses that access permanently.
      - This option is refused with O(network=bridge), under gVisor, and as an empty list. Uid 65531 runs the proxy, so
        it is refused as a user.
    type: list
    elements: str
  credentials:
    description:
      - Up to 50 credentials that the proxy adds to requests, so that the build can use them and never has them. An
        entry allows nothing by itself. The build reaches the host only if O(allow) lists it.
      - A credential is sent only over TLS that the proxy has verified. The proxy opens TLS for these hosts alone, with
        an authority made for this sandbox, which pip, npm, git, curl, apt and Java trust with no setting.
      - The build can read all that the credential may read, and a server may echo it. Use a token that can only read.
      - If several entries would set the same header, the first wins. Quote a password that YAML could read as a number.
      - An ambiguous request gets no credential. That is one with C(..%2f) in its path, C(_method) in its query, or a
        header such as C(Upgrade) or C(X-HTTP-Method-Override).
      - The build's tools trust the authorities in C(/work/trust). An authority that a step installs, or that only a
        step's image or Java's own store has, is not among them.
      - An entry may have 8KiB, and 20 C(paths).
    type: list
    elements: dict
    default: []
    suboptions:
      host:
        description: The server's name, with its port if that is not 443.
        type: raw
      username:
        description: With O(credentials[].password), for basic authentication.
        type: raw
      password:
        description: The password of O(credentials[].username).
        type: raw
      token:
        description: A bearer token.
        type: raw
      header:
        description: With O(credentials[].value), the name of a header, such as V(Private-Token).
        type: raw
      value:
        description: The value of O(credentials[].header).
        type: raw
      methods:
        description:
          - The methods that get the credential. Other requests go without it. The default is GET, HEAD and git's
            fetch, so that a build cannot publish.
        type: list
        elements: raw
      paths:
        description:
          - The paths that get the credential, with all below them. V(/simple) covers C(/simple/six/), but not
            C(/simple-admin). A request's path is normalised first. The default is all paths.
        type: list
        elements: raw
  upstream_proxy:
    description:
      - The HTTP proxy through which the proxy of O(allow) gets out, such as V(http://user:password@proxy.corp:3128).
        Its port is 80 unless the URL has one.
      - That proxy resolves names itself, so a wildcard may reach a private address. This is caught only if the build
        host's DNS gives a private address too, within a second.
    type: raw
  upstream_no_proxy:
    description: Domains and networks that are reached without O(upstream_proxy), such as V(.corp) or V(10.0.0.0/8).
    type: list
    elements: str
  proxy_ca_path:
    description:
      - A PEM file on the build host, with further authorities for the servers that the proxy itself verifies. Those
        are the hosts in O(credentials). The engine of O(docker) trusts them for its registries.
    type: path
  docker:
    description:
      - Give the sandbox a Docker engine of its own, in a sidecar. Commands and services reach it through
        C(DOCKER_HOST), and its published ports as the host C(docker). Their image needs the client.
      - Its containers can mount what is under C(/work). They reach the services by name, and the hosts in O(allow).
      - All inner containers together get as much O(memory), O(cpus) and O(pids) as the sandbox's own container. The
        deadlines, the lease, O(disk) and a cut of the network cover them. A job fails if the inner engine ends, or if
        a process in it is killed for memory.
      - The host's engine needs a user namespace, as with C(userns-remap) or a rootless engine. On a rootless one, the
        host's C(cgroup2) needs the mount option C(nsdelegate), which systemd sets. gVisor is refused.
      - Before the first command, the kernel is asked that the sidecar has no further privileges. The task is refused
        where an inner container could raise its limits.
      - O(memory) must be at least 128MiB, and O(pids) 100. A C(--ulimit) above the host's is lowered to that.
      - Inner containers have no cgroup, so C(--memory) and C(--cpus) are ignored, and C(top), C(pause) and C(stats) do
        not work. Neither do setuid programs, 32-bit programs, uids over 65535, or the driver C(docker-container) of
        buildx.
      - They do not trust the proxy's certificate for the hosts in O(credentials), unless they mount C(/work/trust).
    type: bool
    default: false
    version_added: 0.4.0
  docker_image:
    description:
      - The image of the engine for O(docker). The playbook C(buildhost.sandbox.docker_image) builds the default, which
        is never pulled. Another needs the packages that the role's C(Containerfile.docker) names.
    type: str
    default: localhost/buildhost-sandbox-docker:latest
    version_added: 0.4.0
  trust_image:
    description:
      - With V(false), no promise rests on the images of the sandbox, its services or its steps, so a stranger may
        choose them. The lease, the kernel's checks, the disk's measurement and the copying of caches use
        O(proxy_image). An image then needs only the program that a command runs. It may have up to 20 volumes.
      - A pull fails before it takes the disk's reserve. M(buildhost.sandbox.sandbox_prune) with C(caches), and the
        reaper, remove an image that was pulled so and is no longer used.
      - The checks inside a container use a static BusyBox, which is mounted read-only at a random path. An image whose
        links or volumes cover the kernel's files is refused. The image's labels are emptied on its containers, and its
        health check never runs.
      - The engine's copy of an image's files into its volumes is measured only afterwards. Podman's download, in
        C(/var/tmp), is not watched.
      - V(false) is refused under gVisor.
    type: bool
    default: true
    version_added: 0.4.0
  proxy_image:
    description:
      - The image of the proxy for O(allow), and of the helpers for O(trust_image=false). It needs the packages that the
        role's C(Containerfile) names, with HAProxy 2.4 or later and OpenSSL 3.
      - The default image is never pulled. Build it with C(ansible-playbook buildhost.sandbox.proxy_image).
    type: str
    default: localhost/buildhost-sandbox-proxy:latest
  services:
    description:
      - Up to 20 service containers, such as a database, that the sandbox reaches by name. The services start together,
        and the task waits until all are ready.
      - Services are hardened like the sandbox, and are stopped, started and removed with it. They share the sandbox's
        network namespace, so two of them cannot listen on the same port. Services are refused under gVisor.
      - A service's limits and hardening are not checked against the kernel. A service that exits with code 0 during a
        job is only a warning.
      - A service can use the sandbox's network. The proxy starts at the same time, so an early download has to retry.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: Required. The service's host name.
        type: str
      image:
        description: Required. The service's image, whose C(ENTRYPOINT) is run. O(pull) applies to this image too.
        type: str
      env:
        description: The service's environment variables. A service does not inherit the sandbox's variables.
        type: dict
      command:
        description: Overrides the image's C(CMD). Give a list of arguments, or a string that is split into arguments.
        type: raw
      user:
        description:
          - The user that the service runs as. The default is the image's C(USER), or else the owner of the image's
            C(VOLUME) or C(WORKDIR), or else uid 65532. The default is never root, unless C(read_only) is V(false).
          - On Podman, a service whose image has no C(USER) runs as uid 65532.
        type: str
      read_only:
        description:
          - With V(false), the service has a writable system and starts as its image's C(USER), or else as root. Use
            this for an image whose entry point prepares files or changes the user.
        type: bool
        default: true
      writable:
        description:
          - Additional directories to make writable. The image's volumes, C(/run), C(/tmp) and C(/var/tmp) are already
            writable, as is the C(WORKDIR) if the service's user owns it.
        type: list
        elements: str
        default: []
      memory:
        description: The service's memory limit, separate from the sandbox's limit.
        type: raw
        default: 2GiB
      cpus:
        description: The service's CPU limit. The default is 2, or the host's number of CPUs if that is lower.
        type: float
      pids:
        description: The service's limit on processes and threads.
        type: int
        default: 512
      aliases:
        description: Up to 10 further host names for the service.
        type: list
        elements: str
        default: []
      entrypoint:
        description: Replaces the image's entry point, and with it the image's command. Give it as you would C(command).
        type: raw
      ready:
        description:
          - A readiness check, which runs in the service and succeeds once the service is ready. Give a string for
            C(/bin/sh) or a list of arguments. The command is stored in a label, so pass any password through C(env).
          - If the command times out or is cancelled, the sandbox is stopped.
          - Without this option, the service is ready once it listens on a TCP port that its image exposes. If the image
            exposes no TCP port, the service counts as ready immediately.
          - A listener on loopback alone may be a temporary server, so it counts only after half of C(ready_timeout),
            and at least 30s. Well-known side ports, such as RabbitMQ's 4369 and Selenium's 5900, do not count.
        type: raw
      ready_timeout:
        description:
          - How long to wait for the service to become ready, at most 1h.
          - A job restores its caches and copies its source while the service starts, and only then begins to wait.
        type: raw
        default: 2m
      allow_failure:
        description:
          - If the service exits with an error, is killed or loses a process to its memory limit during a job, warn
            instead of failing the job. Only M(buildhost.sandbox.sandbox_run) uses this option.
        type: bool
        default: false
  memory:
    description: The memory limit, at least 6MiB. The sandbox gets no additional swap.
    type: raw
    default: 4GiB
  cpus:
    description: The CPU limit, as a number of CPUs. The default is 2, or the host's number of CPUs if that is lower.
    type: float
  pids:
    description: The maximum number of processes and threads, at least 8.
    type: int
    default: 512
  disk:
    description:
      - The most that the sandbox may have on the engine's disk, such as V(10GiB). At least 1MiB. The limit is on the
        sum of its volumes, the changes to a writable system, the logs of its services and proxy, and deleted files that
        it holds open.
      - The sum is measured while a task runs commands, and a sandbox that passes the limit is stopped. If the engine
        runs as root on XFS with project quotas, each volume also gets a quota, which holds between tasks.
      - The image needs C(stat), and also C(find) unless the module runs as root on the engine's machine. The limit of
        an existing workspace cannot be changed.
      - With or without this option, a sandbox that nearly fills the engine's disk is stopped.
      - A sandbox that is already over the limit may run a command that adds nothing, so that you can delete files. One
        that hinders the measurement, as with a very deep tree, is charged with all that the disk has lost.
      - Unless the module runs as root on the engine's machine, a temporary container measures the files. On a writable
        system, it cannot see deleted files that are held open. With Docker's containerd image store on another
        machine, empty files in the system do not count.
      - The size of one file is always limited. .NET 7 to 9 reportedly crash under such a limit, so
        C(DOTNET_EnableWriteXorExecute) defaults to V(0), which is untested.
    type: raw
  user:
    description:
      - The user who runs commands and owns the workspace, as a quoted name or uid with an optional C(:group).
      - The default is V(1000:1000). With O(read_only=false) it is the image's C(USER), or else root.
      - Without quotes, YAML reads V(33:33) as the number 2013, and the module takes that for uid 2013.
      - Uid 65533 is refused. It is reserved for the process that stops the sandbox when its C(ttl) runs out.
    type: str
  env:
    description:
      - Environment variables for every command. At most 1000 variables, each under 128KiB, and 1MiB in total.
      - Integers and booleans are converted to strings, such as V(4), V(true) and V(false). Quote any other value that
        is not a string.
      - Values stay as they are, except that C($PATH) and C($HOME) are expanded in C(PATH). By default C(PATH) is the
        image's, with C(~/.local/bin) at its end.
    type: dict
  labels:
    description:
      - Labels for the sandbox's containers, volumes and networks. Values are converted to strings as in O(env). Labels
        under O(label_prefix) are refused.
      - There may be 1000 labels, each under 128KiB, and 1MiB in total.
    type: dict
  runtime:
    description:
      - The OCI runtime, such as V(runsc) for gVisor. If omitted, the engine's default runtime is used.
      - gVisor rules out O(allow), O(services), O(docker), O(setup), O(read_only=false), O(trust_image=false) and a
        step's image. Podman ignores this option, so the task fails there.
      - The task takes the engine's word for the runtime, and also reads the kernel's version if the name has C(runsc)
        or C(gvisor). Under gVisor, it checks O(memory) against gVisor's total, and takes the engine's word for O(pids),
        O(cpus), no-new-privileges and the lack of a network.
    type: str
  writable:
    description:
      - Up to 20 additional directories to make writable, such as V(/go) or V(/usr/local/cargo).
      - Each directory starts with the image's content, and is removed with the sandbox. The directory itself belongs to
        O(user). The files in it keep their owners and modes from the image.
      - Directories such as V(/usr), V(/usr/lib) and V(/etc) are refused, because the process that enforces O(ttl) (the
        lease keeper) could load code from them. A path that goes through a symbolic link is also refused.
      - In full, a path must not be in or above C(/etc), the keeper's C(PATH) or a default library directory, nor in
        C(/dev), C(/proc) or C(/sys).
      - A probe also runs the keeper's C(sh), C(date) and C(sleep) with these directories emptied. The task fails if one
        fails, or if a searched directory or C(/etc/ld.*) has become a dangling link. The probe misses an image whose
        loader searches one of these directories for a library that also exists elsewhere.
    type: list
    elements: str
    default: []
"""

    EXCLUDE = r"""
options:
  exclude:
    description:
      - Patterns for files and directories that are not copied into the sandbox, with C(*), C(?), C(**), C([a-z]) and
        C({a,b}). An entry that starts with C(!) takes back what earlier ones matched.
      - A pattern without a slash matches a name at any depth. A pattern with a slash matches the path relative to
        O(src), and its C(*) also matches slashes. A pattern with a trailing slash matches only directories.
      - A pattern may have 4096 characters, and 256 expansions of its braces.
    type: list
    elements: str
    default: []
"""

    LIMITS = r"""
options:
  max_size:
    description:
      - The maximum total size to fetch. In a job, all artifacts count together. Sparse files count at their full size.
    type: raw
    default: 2GiB
  max_files:
    description:
      - The maximum number of files, directories and links to fetch, up to 10 million. In a job, all artifacts count
        together.
    type: int
    default: 200000
"""

    FILES_ON = r"""
options:
  files_on:
    description:
      - The machine that paths outside the sandbox refer to. This applies to C(src), C(dest) and the job-level
        C(log_path).
      - V(controller) requires the module's fully qualified collection name (FQCN), and cannot be used with C(async).
    type: str
    choices:
      host: The build host.
      controller:
        - The controller. The files are streamed over Ansible's connection, and are never stored on the build host.
        - A relative C(src) is searched for as in M(ansible.builtin.copy), first under C(files/). A relative C(dest) or
          C(log_path) starts in the playbook's directory, and V(.) means that directory. Vault-encrypted files are sent
          without being decrypted.
        - The compression of ssh holds a transfer to about 30 MB a second. So after 16MiB, the transfer moves to a new
          connection without it, unless that login would prompt.
        - The task fails within C(api_timeout) if the controller cannot open a second session to the host. A request
          that fails later is retried twice. A connection plugin without pipelining, such as C(paramiko_ssh), sends each
          request in a temporary file, which a cancellation can leave behind.
    default: host
"""

    LIVE = r"""
options:
  live:
    description:
      - Stream the output to the controller while the command runs, with C(secrets) masked. Nothing is shown under
        C(no_log).
      - If output arrives too fast, only part of it is shown, with a count of the skipped bytes. C(log_path) still gets
        all output, up to C(max_log).
      - After the first 256KiB, the limit is 16KiB a second, and each line counts 24 bytes extra. A slow terminal also
        skips output, and never delays the command.
      - Colours are shown if Ansible uses colour, and a progress bar is updated about twice a second. A command's output
        always follows a C(|), but a long line that wraps can imitate a status line, so trust the task's result.
      - With live output, C(max_output) defaults to 512 bytes, or less in a job of many steps, so that a failed
        task's result stays short.
      - Live output requires the module's fully qualified collection name (FQCN) and a task without C(async). Otherwise
        the task runs without live output, and warns.
    type: bool
    default: false
"""

    COMMAND = "options:" + indent(_COMMAND, "  ")

    STEPS = r"""
options:
  steps:
    description:
      - The commands to run, in order. At most 200 steps, whose C(max_output) values may add up to at most 256MiB.
      - A step may be a plain string, which is run as a C(script). Nested lists are flattened.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The step's name. The default is the start of the step's command.
        type: str
      image:
        description:
          - Run the step in a container of its own, from this image. O(pull) applies to it, and O(setup) does not.
          - The container shares the job's workspace, network, services, lease and O(env). It has the job's limits,
            counted separately. It is removed when the step ends, with every process in it.
          - The step runs as its own C(user), or else as the job's O(user) if that is set, or else as the default for
            its C(read_only). If that is not the job's user, the whole workspace is given to it for the step, and to the
            job's user afterwards.
          - While it belongs to the step, the job's background processes may be unable to write there. Every file then
            counts as changed if the disk runs low.
          - If the job has a cache under C(~), the step gets the job's home. If the step times out, the whole sandbox is
            stopped.
          - The image needs C(/bin/sh). This option is refused under gVisor.
        type: str
      read_only:
        description: For a step with an C(image), as O(read_only) is for the job. The default is the job's value.
        type: bool
      allow_failure:
        description:
          - If the step's command fails, runs out of memory or times out, warn instead of failing the job. An engine
            failure, an incomplete log or a stop for disk space still fails the job.
        type: bool
        default: false
      when:
        description:
          - V(on_success) runs the step if no earlier step has failed. V(on_failure) runs it if an earlier step has
            failed. V(always) runs it in both cases.
          - After a step times out, the sandbox is restarted before the next step runs. The restart keeps the workspace
            and empties C(/tmp). No step runs after the job is cancelled or the job's own timeout expires.
        type: str
        default: on_success
      live:
        description: Stream this step's output while it runs. The default is the job's O(live).
        type: bool
      timeout:
        description: The step's timeout. The job's timeout applies as well.
        type: raw
      network:
        description:
          - Disconnect the network or remove the allow-list before this step, for the rest of the job. Services stay
            reachable.
          - The sandbox is disconnected even if this step is skipped.
          - On Docker before 26 with a name server on the host's loopback, cutting a bridge network restarts the
            sandbox.
        type: str
        choices: [none]
""" + indent(_COMMAND, "      ")
