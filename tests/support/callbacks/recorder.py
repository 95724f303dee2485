"""An Ansible callback that appends each task's result to the file named by RECORD_TO, as a line of JSON."""

import json
import os
import time

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "recorder"

    def v2_playbook_on_task_start(self, task, is_conditional):
        self._began = time.monotonic()

    def v2_runner_on_ok(self, result):
        self._record(result, failed=False)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._record(result, failed=True)

    def v2_runner_on_unreachable(self, result):
        self._record(result, failed=True)

    def _record(self, result, failed):
        more = {"failed": failed, "host": result._host.name, "seconds": time.monotonic() - self._began}
        with open(os.environ["RECORD_TO"], "a") as file:
            print(json.dumps({**result._result, **more}, default=str), file=file)
