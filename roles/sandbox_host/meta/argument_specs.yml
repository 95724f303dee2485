---
argument_specs:
  main:
    short_description: Set up a build host, and test that it enforces sandbox limits
    description:
      - Installs Docker or Podman and the Docker SDK for Python from Debian or Ubuntu packages. Installing requires
        root.
      - Then runs a probe, a throwaway sandbox that tests whether this host enforces the limits and stops a command that
        times out.
    options:
      sandbox_host_install:
        description: Install the packages and start the engine. Set this to V(false) if the host already has them.
        type: bool
        default: true
      sandbox_host_engine:
        description: Which engine to set up and to probe.
        type: str
        choices: [docker, podman]
        default: docker
      sandbox_host_user:
        description:
          - Run the engine rootless as this user. The user is created if missing. If empty, the engine runs as root.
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
        description: Run the probe, which tests the host with a throwaway sandbox.
        type: bool
        default: true
      sandbox_host_probe_image:
        description:
          - The image for the probe. It must have C(sh), C(date), C(sleep), C(id), C(grep) and C(dd). Finding quotas
            also needs C(stat), and testing C(allow) needs C(wget) or C(curl).
          - If empty, the role builds an image from the host's static busybox, and removes that image afterwards.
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
