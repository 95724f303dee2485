---
ansible:
  env:
    SCENARIO_HOST: bare
scenario:
  create_sequence: [create]
  converge_sequence: [create, converge]
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
