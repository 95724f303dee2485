---
# An example to copy: a role is tested inside a sandbox, through the connection plugin.
ansible:
  playbooks:
    create: create.yml
    destroy: destroy.yml
  executor:
    args:
      ansible_playbook: ["--inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory"]
  env:
    SCENARIO_HOST: engine
    ANSIBLE_REMOTE_TEMP: ~/.ansible/tmp  # Ansible's default, which ../config.yml changes.
scenario:
  create_sequence: [create]
  converge_sequence: [create, converge]
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
