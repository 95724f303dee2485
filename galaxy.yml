---
namespace: buildhost
name: sandbox
version: 0.4.0
readme: README.md
description: Run unvetted code in containers, with deadlines that hold and clean-up that is verified
authors:
  - The buildhost.sandbox maintainers
license:
  - GPL-3.0-or-later
tags: [docker, podman, containers, ci, security, linux, tools]
# Galaxy requires this. Put the real address here before an upload.
repository: https://git.example.org/buildhost/sandbox
dependencies: {}
# The build does not read .gitignore, so all that is not the collection has to be named here.
build_ignore:
  - ".*"
  - "*.tar.gz"
  - "*.log"
  - "*.pem"
  - "*.key"
  - Makefile
  - ansible.cfg
  - pyproject.toml
  - dev
  - extensions
  - tests
