---
galaxy_info:
  author: The buildhost.sandbox maintainers
  description: Run a job on a source directory from the controller, and bring the results back
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [all]
    - name: Ubuntu
      versions: [all]
dependencies: []
