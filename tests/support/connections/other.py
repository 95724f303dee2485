"""The local connection under another name, which the action plugin has to treat like any unknown one."""

import glob
import os

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.connection import local

DOCUMENTATION = local.DOCUMENTATION.replace("name: local", "name: other")


class Connection(local.Connection):
    transport = "other"
    has_pipelining = "NO_PIPELINING" not in os.environ

    def exec_command(self, *arguments, **options):
        assert self.has_pipelining or not options.get("in_data")
        answer = super().exec_command(*arguments, **options)
        for path in glob.glob(os.environ.get("LOSE_AN_ANSWER_FOR_EACH", ""))[:1]:
            os.unlink(path)
            raise AnsibleConnectionFailure("no route")
        return answer
