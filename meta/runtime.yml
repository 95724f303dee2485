---
requires_ansible: ">=2.16.0"
action_groups:
  sandbox:
    - sandbox_copy
    - sandbox_create
    - sandbox_destroy
    - sandbox_exec
    - sandbox_fetch
    - sandbox_info
    - sandbox_prune
    - sandbox_run
