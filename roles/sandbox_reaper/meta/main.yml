---
galaxy_info:
  author: The buildhost.sandbox maintainers
  description: Prune expired sandboxes from a systemd timer
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [all]
    - name: Ubuntu
      versions: [all]
dependencies: []
