---
sandbox_host_install: true
sandbox_host_engine: docker
sandbox_host_user: ""
sandbox_host_userns_remap: true
sandbox_host_data_size: ""
sandbox_host_data_image: /var/lib/sandbox-engine.img
sandbox_host_packages: [docker.io, python3-docker]
sandbox_host_proxy_image: null
sandbox_host_docker_inside: false
sandbox_host_probe: true
sandbox_host_probe_image: ""
sandbox_host_label_prefix: buildhost.sandbox
sandbox_host_docker_host: "{{ sandbox_docker_host | default('unix:///var/run/docker.sock', true) }}"
