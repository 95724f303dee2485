"""An Ansible callback that fails a play with no hosts. Ansible itself skips such a play and exits with 0."""

import sys

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "require_hosts"

    def v2_playbook_on_no_hosts_matched(self):
        # Ansible would turn any other exception into a warning.
        sys.exit("This play has no hosts, so it would check nothing. `molecule create` starts the scenario's host.")
