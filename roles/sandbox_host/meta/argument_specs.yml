---
argument_specs:
  main:
    short_description: Set up a build host, and test that it enforces sandbox limits
    description:
      - Installs Docker or Podman and the Docker SDK for Python from Debian or Ubuntu packages. Installing requires
        root.
      - Then runs a probe, a throwaway sandbox that tests whether this host enforces the limits and stops a command that
        times out.
      - Check mode lists the missing packages, says whether it would turn on C(userns-remap), and skips the probe.
      - Under Debian's SELinux policy, the role labels C(docker-init) and turns on the boolean
        C(container_use_host_all_caps). Run it again after an upgrade of the package C(tini).
    options:
      sandbox_host_install:
        description: Install the packages and start the engine. Set this to V(false) if the host already has them.
        type: bool
        default: true
      sandbox_host_engine:
        description:
          - Which engine to set up and to probe.
          - For Podman, the role installs C(catatonit), keeps the API service running at C(/run/podman/podman.sock), and
            makes C(runc) the host's default runtime.
        type: str
        choices: [docker, podman]
        default: docker
      sandbox_host_user:
        description:
          - Run the engine rootless as this user. The user is created if missing. If empty, the engine runs as root.
          - The role lets the user linger, delegates the cgroup controllers to it, and installs a user unit. The host
            needs cgroup v2, and 65,536 subordinate ids for the user. The socket is C(/run/user/UID/docker.sock) or
            C(/run/user/UID/podman/podman.sock).
          - Debian's package C(docker.io) also starts a root daemon. The role disables that daemon only if it has just
            installed the package.
        type: str
        default: ""
      sandbox_host_userns_remap:
        description:
          - Turn on C(userns-remap) when the role installs a Docker that runs as root. Root in a sandbox is then an
            unprivileged user of the host.
          - The role never changes an engine that is installed already or that holds data, so V(false) does not turn
            the setting off again. Where the setting cannot work, the role leaves it off and says why.
        type: bool
        default: true
      sandbox_host_data_size:
        description:
          - Put the engine's data on a new XFS image file of this size, such as V(100G), so that C(disk) gets quotas.
          - The size must be at least 512M. The engine must run as root, and must have no data yet.
          - It is refused where Docker uses the containerd image store, because images and layers would be outside the
            limit. That store is the default of Docker 29 without C(userns-remap). Turn that on, or set the feature
            C(containerd-snapshotter) to false in C(daemon.json).
          - It fails under SELinux, whose policy does not let C(mount) write to the image file.
        type: raw
        default: ""
      sandbox_host_data_image:
        description: The path of the XFS image file for O(sandbox_host_data_size).
        type: str
        default: /var/lib/sandbox-engine.img
      sandbox_host_packages:
        description:
          - The packages to install. With Podman, C(podman) replaces C(docker.io).
          - The role adds any packages that other settings need, such as C(busybox-static) for the probe.
        type: list
        elements: str
        default: [docker.io, python3-docker]
      sandbox_host_proxy_image:
        description:
          - Build the proxy image that C(allow) needs. If this is not set, the role tries to build the image when
            O(sandbox_host_install) is true, and continues if the build fails.
        type: bool
      sandbox_host_docker_inside:
        description:
          - Build the image that the option C(docker) needs, with which a sandbox has an engine of its own. The probe
            then starts such a sandbox, and fails if this host cannot hold it.
        type: bool
        default: false
      sandbox_host_probe:
        description:
          - Run the probe, which tests the host with a throwaway sandbox.
          - It checks the hardening, signals a child, and tries to exceed a memory limit, a pids limit and a deadline.
            The processor limit is read, but not tried.
          - It also looks for disk quotas, and tries to get past an allow-list, with no request that leaves the host.
            These two fail the role only with O(sandbox_host_data_size) or O(sandbox_host_proxy_image=true).
        type: bool
        default: true
      sandbox_host_probe_image:
        description:
          - The image for the probe. It must have C(sh), C(date), C(sleep), C(id), C(grep) and C(dd). Finding quotas
            also needs C(stat), and testing C(allow) needs C(wget) or C(curl).
          - If empty, the role builds an image from the host's static busybox, and removes that image afterwards.
          - An engine with TLS needs this option. The image that a sandbox derives from it stays on the engine.
        type: str
        default: ""
      sandbox_host_label_prefix:
        description: The C(label_prefix) of the throwaway sandbox.
        type: str
        default: buildhost.sandbox
      sandbox_host_docker_host:
        description:
          - The engine's address, as the host sees it. The default is C(sandbox_docker_host), if that is set. Otherwise,
            with the default value, the role uses the socket of the engine that it sets up.
            For a root Docker, C(DOCKER_HOST) overrides that.
        type: str
        default: unix:///var/run/docker.sock
