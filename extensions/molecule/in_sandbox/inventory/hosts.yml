---
sandboxes:
  hosts:
    instance:
  vars:
    ansible_connection: buildhost.sandbox.sandbox
    ansible_python_interpreter: /usr/bin/python3
