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
plugin_routing:
  modules:
    sandbox_copy:
      action_plugin: buildhost.sandbox.sandbox
    sandbox_create:
      action_plugin: buildhost.sandbox.sandbox
    sandbox_destroy:
      action_plugin: buildhost.sandbox.sandbox
    sandbox_exec:
      action_plugin: buildhost.sandbox.sandbox
    sandbox_fetch:
      action_plugin: buildhost.sandbox.sandbox
    sandbox_info:
      action_plugin: buildhost.sandbox.sandbox
    sandbox_prune:
      action_plugin: buildhost.sandbox.sandbox
    sandbox_run:
      action_plugin: buildhost.sandbox.sandbox
