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
      sandbox_host_packages:
        description: The names of the packages. C(busybox-static) is added if the probe needs it.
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
          - An image with C(sh), C(date), C(sleep), C(id), C(grep) and C(dd) for the proof.
          - If it is empty, one is made from the host's static busybox, and removed afterwards.
        type: str
        default: ""
      sandbox_host_label_prefix:
        description: The C(label_prefix) of the throwaway sandbox.
        type: str
        default: buildhost.sandbox
      sandbox_host_docker_host:
        description: The engine's address, as the host sees it.
        type: str
        default: unix:///var/run/docker.sock
