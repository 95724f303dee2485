---
argument_specs:
  main:
    short_description: Prune expired sandboxes from a systemd timer
    description:
      - Installs a timer that runs the code of M(buildhost.sandbox.sandbox_prune) with no controller. It needs root.
      - A leftover fails the service, and is named in the journal.
    options:
      sandbox_reaper_state:
        description: Whether the program and its units are installed.
        type: str
        choices: [present, absent]
        default: present
      sandbox_reaper_name:
        description: The name of the program and the units. For a second reaper on a host, use C(sandbox-reaper-SUFFIX).
        type: str
        default: sandbox-reaper
      sandbox_reaper_interval:
        description: The time before the first run, and between runs.
        type: raw
        default: 5m
      sandbox_reaper_volume_grace:
        description: How long past its lease a sandbox that is only volumes is spared.
        type: raw
        default: 7d
      sandbox_reaper_cache_age:
        description: How long after its save a cache is removed.
        type: raw
        default: 14d
      sandbox_reaper_timeout:
        description: The deadline for the sandboxes of one run, and again for its caches.
        type: raw
        default: 10m
      sandbox_reaper_api_timeout:
        description: The deadline of one short engine call.
        type: raw
        default: 60s
      sandbox_reaper_python:
        description: The absolute path of a Python on the host that has the package C(docker).
        type: str
        default: /usr/bin/python3
      sandbox_reaper_label_prefix:
        description: The C(label_prefix) of the sandboxes to prune.
        type: str
        default: buildhost.sandbox
      sandbox_reaper_docker_host:
        description: The engine's address, as the host sees it.
        type: str
        default: unix:///var/run/docker.sock
      sandbox_reaper_ca_path:
        description: For TLS, the absolute path on the host of the authority that signed the engine's certificate.
        type: str
        default: ""
      sandbox_reaper_client_cert:
        description: For TLS, the absolute path on the host of the reaper's certificate.
        type: str
        default: ""
      sandbox_reaper_client_key:
        description: For TLS, the absolute path on the host of that certificate's key.
        type: str
        default: ""
