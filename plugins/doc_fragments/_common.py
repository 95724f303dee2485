# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Documentation that several modules share."""

from __future__ import annotations

from textwrap import indent

# The options of sandbox_exec, and of each step.
_COMMAND = r"""
argv:
  description:
    - The command as a list of words. Quote one like V(3.10), V(010), V(33:33) or V(yes), which YAML would change.
    - A float gets a warning. The others arrive as an integer or a boolean, whose spelling the module cannot know.
    - Give exactly one of C(argv), C(command), C(shell) and C(script).
  type: list
  elements: raw
command:
  description:
    - The command as a string, which is split as a shell would split it, and run without one.
    - An unquoted C(&&), C(||), C(|), C(;) or C(>) as a word, or a second line, gets a warning. Use C(script) for those.
  type: raw
shell:
  description: A text for C(/bin/sh -c). Only its last command's exit code counts.
  type: raw
script:
  description:
    - A text, or a list of up to 1000 lines, which one shell runs until the first failure, also one in a pipe.
    - That shell is bash if the image has it, and otherwise C(/bin/sh). If that has no C(pipefail), a script with a pipe
      exits with 2 before it begins. Line ends may be CRLF.
    - Each entry of a list must be a whole command. It fails the script if it ends in a failure, and C(msg) names it.
      Within a text or an entry, the rules of C(set -e) hold. They overlook a failure before C(&&), so one gets a
      warning unless it comes last or is a condition. So does a list that C(exit 0) or C(exec) ends early.
  type: raw
secrets:
  description:
    - Variables for this command only, with the limits of C(env). They are not stored in the container.
    - Their values become C(********) in C(stdout), C(stderr), C(msg) and the log. So does each line of a value, if it
      has eight characters or more.
    - Masking is against accidents. It does not stop code that encodes a secret. Artifacts and caches are not masked.
  type: dict
stop_grace:
  description:
    - At the deadline, every process of the command's user gets SIGTERM and this long to end, at most 5m.
      What it prints meanwhile is kept.
    - The verified stop follows in any case, and it is still a timeout. A cancellation does not wait.
  type: raw
  default: 0
chdir:
  description: Where to run the command. A relative path is under the sandbox's working directory, the default.
  type: str
env:
  description:
    - Variables to add to the sandbox's own. At most 1000, each under 128KiB, and 1MiB in all.
    - Integers and booleans become V(4), V(true) and V(false). Quote any other value that is not a string.
  type: dict
user:
  description:
    - Who runs the command, as a name or uid with an optional C(:group), in quotes. The default is the sandbox's user.
    - Any other user, root too, cannot write to the workspace. Root has no capabilities, so file modes hold for it.
    - Without quotes, YAML reads V(33:33) as the number 2013, which the module cannot tell from that uid.
    - Uid 65533 keeps the lease and is refused.
  type: str
stdin:
  description:
    - The command's input, at most 64MiB.
    - It may have any bytes, as from the filter C(b64decode). The command, C(chdir) and C(env) must be UTF-8.
  type: raw
stdin_add_newline:
  description: Add a newline to C(stdin).
  type: bool
  default: true
strip_empty_ends:
  description: Strip line ends from the end of C(stdout) and C(stderr).
  type: bool
  default: true
max_output:
  description:
    - How much of each stream to return, at most 64MiB.
    - Of a longer one, the first and the last half are kept, with a line between them that counts what was cut.
    - Of binary output, a sixth of this is kept, but at least 4KiB, since such a byte takes six in a result.
      Output is binary if over a quarter of it is control characters or not UTF-8. C(log_path) is not affected.
  type: raw
  default: 1MiB
log_path:
  description:
    - A file on the build host to which both streams are appended as they come, for C(tail -f). Its mode is 0600.
    - Its directory must exist, and it must not be a link. The task fails if the log could not be written.
  type: path
max_log:
  description: How much this command may add to the log.
  type: raw
  default: 1GiB
"""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  label_prefix:
    description:
      - The label that marks an object as part of a sandbox. An object without C(PREFIX=1) is never changed.
      - V(ca.sandbox) serves sandboxes made by the ca-sandbox tool.
    type: str
    default: buildhost.sandbox
  api_timeout:
    description:
      - The wall-clock limit of one short engine call, such as connect, list, inspect, create, start, stop or remove.
      - The clean-up and the verification that follow the module's job also get this long, each.
    type: raw
    default: 60s
  docker_host:
    description:
      - The engine's address, as C(unix:///path) or C(tcp://host:port). Other schemes, C(ssh://) too, are refused.
      - Falls back to E(DOCKER_HOST). Docker contexts are not read.
    type: str
    default: unix:///var/run/docker.sock
    aliases: [docker_url]
  api_version:
    description:
      - The API version to speak, 1.40 or later. V(auto) takes the engine's own.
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
      - The certificate of the authority that signed the engine's.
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
  - A duration is a number of seconds or has units, as in V(90), V(0.5), V(90s), V(30m), V(1h30m) or V(7d).
    No value turns a deadline off.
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
      - The sandbox. 1 to 63 ASCII letters, digits, C(_), C(.) or C(-), starting with a letter or digit.
      - Quote a name that YAML would read as a number, such as V(1.10) or V(010).
    type: raw
    required: true
"""

    TEARDOWN = r"""
options:
  keep_volume:
    description:
      - Leave the volumes, and list them in RV(kept).
      - That includes a container's anonymous volumes, which have no labels, so that no later task finds them.
    type: bool
    default: false
  retry_for:
    description:
      - How long to try again after a conflict that may pass, such as a volume in use. V(0) turns that off.
      - A call that timed out is not tried again.
    type: raw
    default: 5s
  timeout:
    description: The wall-clock limit of listing and removing. The closing listing gets O(api_timeout) after it.
    type: raw
    default: 10m
attributes:
  check_mode:
    support: full
    details: Returns the RV(removed) of a real run, and warns of what an outsider holds.
  diff_mode:
    support: full
  idempotent:
    support: full
notes:
  - One refusal does not change what else is attempted, and the closing listing decides. What is gone by then is a
    success, whoever removed it. What is still listed is a failure, whatever the engine said.
  - A container that holds a sandbox's volume or network and is not part of it is named, and never touched.
"""

    CREATE = r"""
options:
  image:
    description:
      - The image. It needs C(/bin/sh), and C(date) and C(sleep) in C(/bin) or C(/usr/bin), which keep the lease.
      - Its C(ENTRYPOINT), C(CMD), C(USER), C(WORKDIR) and C(HEALTHCHECK) are not used.
        It must not declare a C(VOLUME) below C(/work).
    type: str
    required: true
  pull:
    description: When to pull the image. A pull uses the Docker credentials of the user who runs the module.
    type: str
    choices: [missing, never, always]
    default: missing
  network:
    description: What the sandbox can reach.
    type: str
    choices:
      none: Nothing but O(allow) and O(services). On a sandbox that has a network, this cuts it in place.
      bridge: All that the build host reaches, the build host included, through a network of its own.
    default: none
  allow:
    description:
      - Up to 200 destinations that the sandbox may reach, through a proxy. It has no other way out, and no DNS.
      - V(pypi.org) is that name on ports 80 and 443, also at a private address. V(git.corp:22) and V(192.0.2.7:8081)
        are that name or address on that port. V(*.example.org) is the names below it, and V(*) any host, both only at
        public addresses. Loopback and link-local addresses are never let through.
      - The proxy variables are set, in both letter cases. A name with a port also works for a client that ignores
        them, such as ssh. There can be 50 of those.
      - On a sandbox that has an allow-list, leaving this out cuts it for good.
      - It is refused with O(network=bridge), under gVisor, and when empty. Uid 65531 runs the proxy, and is refused.
    type: list
    elements: str
  proxy_image:
    description:
      - The image with C(squid) 5 or later, C(socat), C(sleep) and C(/bin/sh), for O(allow).
      - C(ansible-playbook buildhost.sandbox.proxy_image) builds the default one, which is never pulled.
    type: str
    default: localhost/buildhost-sandbox-proxy:latest
  services:
    description:
      - Up to 20 containers, such as a database, that the sandbox reaches by their names. They start together, and the
        task waits until they are ready.
      - They are hardened like the sandbox, and are stopped, started and removed with it. They share its network, and
        so its one range of ports. They are refused under gVisor.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: Required. Its host name.
        type: str
      image:
        description: Required. Its own entry point is run. O(pull) applies.
        type: str
      env:
        description: Its variables. It gets none of the sandbox's.
        type: dict
      command:
        description: What replaces the image's C(CMD), as a list of words or as a string that is split into them.
        type: raw
      user:
        description:
          - The default is the image's C(USER), or else the owner of its C(VOLUME) or C(WORKDIR), or else uid 65532.
            That default is never root.
        type: str
      writable:
        description:
          - Further directories to make writable. The image's volumes, C(/run), C(/tmp) and C(/var/tmp) are, and so is
            a C(WORKDIR) that its user owns.
        type: list
        elements: str
        default: []
      memory:
        description: Its own memory limit.
        type: raw
        default: 2GiB
      cpus:
        description: Its own processor limit. The default is 2, or all that the host has if fewer.
        type: float
      pids:
        description: Its own limit on processes and threads.
        type: int
        default: 512
      ready:
        description:
          - A command that succeeds in the service once it is ready, as a text for C(/bin/sh) or as a list of words.
            It is kept in a label, so let it take any password from C(env).
          - Without one, it is ready when a TCP port that its image exposes listens. With no such port, at once.
        type: raw
      ready_timeout:
        description: How long to wait for that, at most 1h.
        type: raw
        default: 2m
  memory:
    description: The memory limit, 6MiB or more. There is no swap on top.
    type: raw
    default: 4GiB
  cpus:
    description: How many processors' time the sandbox may use. The default is 2, or all that the host has if fewer.
    type: float
  pids:
    description: The most processes and threads, 8 or more.
    type: int
    default: 512
  disk:
    description:
      - The most that may be written to the workspace, such as V(10GiB). At least 1MiB. By default there is no limit.
      - An engine can only limit each volume. So each C(writable) path, each C(VOLUME) of an image, each service's
        C(/run), working directory and log, and each saved cache gets the same limit for itself.
      - The engine must run as root, with its data on XFS with project quotas, and the image needs C(stat). The task
        fails if the kernel shows no such quota. The limit of an existing workspace cannot be changed.
      - The limit holds against accidents. Hostile code can move its files out of the quota, unless the engine is Docker
        with C(userns-remap).
    type: raw
  user:
    description:
      - Who runs commands and owns the workspace, as a name or uid with an optional C(:group), in quotes.
      - Without quotes, YAML reads V(33:33) as the number 2013, which the module cannot tell from that uid.
      - Uid 65533 keeps the lease and is refused.
    type: str
    default: "1000:1000"
  env:
    description:
      - Variables for every command. At most 1000, each under 128KiB, and 1MiB in all.
      - Integers and booleans become V(4), V(true) and V(false). Quote any other value that is not a string.
    type: dict
  labels:
    description: Labels for the sandbox's objects, read like O(env). Those under O(label_prefix) are refused.
    type: dict
  runtime:
    description: The OCI runtime, such as V(runsc) for gVisor. The default is the engine's.
    type: str
  writable:
    description:
      - Up to 20 further directories to make writable, such as V(/go) or V(/usr/local/cargo).
      - Each starts with the image's content, and is removed with the sandbox. The directory itself belongs to O(user).
        What is in it keeps the image's owners and modes.
      - One from which the lease keeper could load code, such as V(/usr), V(/usr/lib) or V(/etc), is refused.
        So is one that leads through a link.
    type: list
    elements: str
    default: []
"""

    EXCLUDE = r"""
options:
  exclude:
    description:
      - Glob patterns for what is not to be copied in.
      - One with no slash matches a name at any depth. One with a slash matches the path below O(src), and its C(*)
        crosses directories. A trailing slash matches only directories.
    type: list
    elements: str
    default: []
"""

    LIMITS = r"""
options:
  max_size:
    description:
      - The most data that may be fetched, in a job for all artifacts together. Sparse files count at their full size.
    type: raw
    default: 2GiB
  max_files:
    description: The most files, directories and links that may be fetched, likewise, up to 10 million.
    type: int
    default: 200000
"""

    FILES_ON = r"""
options:
  files_on:
    description:
      - Which machine has the files that C(src), C(dest) and a job's own C(log_path) name, outside the sandbox.
      - V(controller) needs the module's full name, and cannot be used with C(async).
    type: str
    choices:
      host: The build host.
      controller:
        - The controller. The files are streamed over Ansible's connection, and are never stored on the host.
        - A relative C(src) is looked for as M(ansible.builtin.copy) does, first under C(files/). A relative C(dest) or
          C(log_path) starts beside the playbook, and so does V(.). Vault files are sent as they are.
    default: host
"""

    LIVE = r"""
options:
  live:
    description:
      - Show the output on the controller as it comes, with C(secrets) masked. Nothing is shown under C(no_log).
      - Of a flood only a part is shown, with a count of the rest. C(log_path) gets all of it, up to C(max_log).
      - While output is shown, the default of C(max_output) is 512 bytes, so that a failure fits on the screen.
      - It needs the module's full name, and a task without C(async). Otherwise it only warns.
    type: bool
    default: false
"""

    COMMAND = "options:" + indent(_COMMAND, "  ")

    STEPS = r"""
options:
  steps:
    description:
      - The commands, in order. At most 200, with at most 256MiB of C(max_output) between them.
      - A step may be a plain string, which is its C(script). A list inside the list is flattened.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: What to call the step. The default is the start of its command.
        type: str
      allow_failure:
        description: Make the step's own failure or deadline a warning. A failure of the engine never is.
        type: bool
        default: false
      when:
        description:
          - V(on_success) runs the step if no earlier one has failed, V(on_failure) if one has, and V(always) anyway.
          - After a step's deadline, the sandbox is stopped and started again first. The workspace survives that, and
            C(/tmp) does not. Nothing runs after a cancellation or the job's own deadline.
        type: str
        default: on_success
      live:
        description: Show this step's output as it comes. The default is the job's O(live).
        type: bool
      timeout:
        description: The step's deadline. That of the job applies as well.
        type: raw
      network:
        description:
          - Cut the network or the allow-list before this step, for the rest of the job. Services stay.
          - That holds also if the step is skipped.
        type: str
        choices: [none]
""" + indent(_COMMAND, "      ")
