"""The local connection under another name, which the action plugin has to treat like any unknown one."""

import os

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.connection import local

DOCUMENTATION = local.DOCUMENTATION.replace("name: local", "name: other")


class Connection(local.Connection):
    transport = "other"

    def exec_command(self, *arguments, **options):
        if os.path.exists(path := os.environ.get("FAIL_ONCE_IF", "")):
            os.unlink(path)
            raise AnsibleConnectionFailure("no route")
        return super().exec_command(*arguments, **options)
