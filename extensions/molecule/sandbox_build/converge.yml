---
- name: Build as a user who is not root
  hosts: build_hosts
  gather_facts: false
  roles:
    - role: buildhost.sandbox.sandbox_build
      sandbox_build_src: ~/my prøject/
      sandbox_build_dest: ~/my prøject/résults/
      sandbox_build_exclude: ["*.key"]
      sandbox_build_image: busybox:local
      sandbox_build_env: {GREETING: good day}
      sandbox_build_steps:
        - {name: look, shell: 'echo "$GREETING"; ls -A | cat; stat -c %a "read only"'}
        - {name: build, command: ./build.sh}
      sandbox_build_artifacts: [out]
