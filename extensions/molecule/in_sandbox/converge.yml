---
- name: Converge
  hosts: sandboxes
  roles:
    - role: greeter
      greeter_name: Zoë
