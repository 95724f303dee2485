---
# Shared by the scenarios. tests/roles starts a throwaway host, and names it in SCENARIO_INVENTORY.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${SCENARIO_INVENTORY}
