# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""At a command's deadline, asks its processes to end and gives them `stop_grace` to do so."""

from __future__ import annotations

import threading

from ..._engine.engine import Engine
from ..._model.errors import Cancelled, EngineError
from ..._model.resources import Resource

# It reaches every process of the user, also one that has detached, and ends when the last of them has.
_TERMINATE = """
kill -TERM -1 || exit; echo signalled
while :; do
  alive=
  for pid in /proc/[0-9]*; do pid=${pid#/proc/}; [ "$pid" != $$ ] && kill -0 "$pid" 2>/dev/null && alive=1; done
  [ "$alive" ] || exit 0
  PATH=/usr/bin:/bin; sleep 0.1 2>/dev/null || sleep 1
done
"""


class Grace:
    """A context for the command's run. `phase` is the command's, and its deadline includes the grace."""

    def __init__(self, phase: Engine, container: Resource, user: str, timeout: float, seconds: float) -> None:
        self.has_begun = False
        self.warnings: list[str] = []
        self._phase = phase
        self._container = container
        self._user = user
        self._seconds = seconds
        self._timer = threading.Timer(timeout, self._terminate)
        self._timer.daemon = True

    def __enter__(self) -> None:
        if self._seconds:
            self._timer.start()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._timer.cancel()
        if error_type:  # The stop is due now.
            self._phase.deadline.expire()
        if self._seconds:
            self._timer.join()

    def _terminate(self) -> None:
        self.has_begun, phase, output = True, self._phase, bytearray()
        try:
            exec_id = phase.create_exec(self._container, ["/bin/sh", "-c", _TERMINATE], {}, self._user, "/", False)
            phase.run_exec(self._container, exec_id, None, lambda _, data: output.extend(data[: 1000 - len(output)]))
        except EngineError:
            pass  # The output tells whether it got as far as the signal.
        except Cancelled:
            return
        if b"signalled" not in output:
            self.warnings.append("SIGTERM could not be sent, so the command did not get its stop_grace.")
            phase.deadline.expire()
