---
scenario:
  test_sequence: [prepare, converge, verify]
