---
galaxy_info:
  author: The buildhost.sandbox maintainers
  description: Make a machine a build host, and prove that its sandboxes hold
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [all]
    - name: Ubuntu
      versions: [all]
dependencies: []
