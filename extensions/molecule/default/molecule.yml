---
# Plain `molecule test` runs the playbooks of sandbox_build, the role that uses most of the collection.
ansible:
  playbooks:
    prepare: ../sandbox_build/prepare.yml
    converge: ../sandbox_build/converge.yml
    verify: ../sandbox_build/verify.yml
