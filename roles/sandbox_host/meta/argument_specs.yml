---
argument_specs:
  main:
    short_description: Make a machine a build host, and prove that its sandboxes hold
    description:
      - Installs the engine and the Python SDK from the packages of Debian or Ubuntu, which needs root.
      - Then proves with a throwaway sandbox that the limits and the stop at a deadline work on this host.
    options:
      sandbox_host_install:
        description: Install the packages and start the engine. Set it to V(false) where they are there already.
        type: bool
        default: true
      sandbox_host_engine:
        description: Which engine to set up and to probe.
        type: str
        choices: [docker, podman]
        default: docker
      sandbox_host_user:
        description: Run the engine rootless, as this user, who is created if need be. If it is empty, root runs it.
        type: str
        default: ""
      sandbox_host_data_size:
        description:
          - Put the engine's data on a new XFS image file of this size, such as V(100G), so that C(disk) works.
          - At least 512M. It needs an engine that runs as root, and that has no data yet.
        type: raw
        default: ""
      sandbox_host_data_image:
        description: Where to make that file.
        type: str
        default: /var/lib/sandbox-engine.img
      sandbox_host_packages:
        description:
          - The names of the packages. With Podman, C(podman) takes the place of C(docker.io).
          - What the other settings need is added, such as C(busybox-static) for the probe.
        type: list
        elements: str
        default: [docker.io, python3-docker]
      sandbox_host_proxy_image:
        description: Build the image that C(allow) needs. By default it is tried along with O(sandbox_host_install), and may fail.
        type: bool
      sandbox_host_probe:
        description: Run the proof.
        type: bool
        default: true
      sandbox_host_probe_image:
        description:
          - An image with C(sh), C(date), C(sleep), C(id), C(grep) and C(dd) for the proof. To try C(disk) it needs
            C(stat), and to try C(allow) it needs C(wget) or C(curl).
          - If it is empty, one is made from the host's static busybox, and removed afterwards.
        type: str
        default: ""
      sandbox_host_label_prefix:
        description: The C(label_prefix) of the throwaway sandbox.
        type: str
        default: buildhost.sandbox
      sandbox_host_docker_host:
        description: The engine's address, as the host sees it. The default stands for the socket of the engine that is set up.
        type: str
        default: unix:///var/run/docker.sock
