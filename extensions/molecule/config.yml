---
# Shared by the scenarios.
prerun: false
ansible:
  playbooks:
    create: ../shared/create.yml
    destroy: ../shared/destroy.yml
  env:
    SCENARIO_HOST: equipped  # Or bare, which has no engine, or engine, which is only that.
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/.collections
    ANSIBLE_CALLBACK_PLUGINS: ${MOLECULE_PROJECT_DIRECTORY}/extensions/molecule/shared/callbacks
    # Nothing goes into the user's own home. This one comes and goes with the host.
    HOME: ${MOLECULE_EPHEMERAL_DIRECTORY}/home
    ANSIBLE_HOME: ${MOLECULE_EPHEMERAL_DIRECTORY}/ansible
    ANSIBLE_REMOTE_TEMP: ${MOLECULE_EPHEMERAL_DIRECTORY}/ansible/tmp
    ANSIBLE_PIPELINING: "true"
    ANSIBLE_LOCALHOST_WARNING: "false"
scenario:
  create_sequence: [create, prepare]
  converge_sequence: [create, prepare, converge]
  destroy_sequence: [destroy]
  # Without the first destroy, molecule would skip create and prepare after an interrupted run.
  test_sequence: [destroy, create, prepare, converge, verify, destroy]
