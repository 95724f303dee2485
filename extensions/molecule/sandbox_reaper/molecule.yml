---
scenario:
  test_sequence: [prepare, converge, idempotence, verify, cleanup]
