---
requires_ansible: ">=2.16.0"
action_groups:
  sandbox:
    - sandbox_destroy
    - sandbox_exec
    - sandbox_prune
