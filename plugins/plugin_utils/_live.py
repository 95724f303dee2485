# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Shows live output on the controller. It takes the host's lines for text, and for nothing more."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Sequence

from ansible import constants
from ansible.utils import color
from ansible.utils.display import Display

from ..module_utils._model import live
from ..module_utils._text.display import one_line
from ..module_utils._text.terminal import rendered

_COLOUR_SETTINGS = {
    live.BEGUN: "COLOR_SKIP",
    live.SKIPPED: "COLOR_WARN",
    live.PASSED: "COLOR_OK",
    live.TOLERATED: "COLOR_CHANGED",
    live.FAILED: "COLOR_ERROR",
}


class LiveDisplay:
    """It has a thread of its own, so that a terminal that is stuck does not hold up the files."""

    def __init__(self, host: str, hosts: Sequence[str]) -> None:
        self._host = one_line(host).ljust(max(map(len, hosts), default=0))
        self._batches: queue.SimpleQueue[Sequence[live.LiveLine] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=(self._run,), daemon=True)
        self._thread.start()

    @property
    def is_ready(self) -> bool:
        """While it is not, the host keeps the output, and thins it."""
        return self._batches.empty()

    def show(self, lines: Sequence[live.LiveLine]) -> None:
        if lines:
            self._batches.put(lines)

    def close(self) -> None:
        self._batches.put(None)
        self._thread.join()

    def _run(self) -> None:
        while lines := self._batches.get():
            Display().display("\n".join(self._format(*line) for line in lines))

    def _format(self, kind: str, label: str, text: str) -> str:
        """Output always has a bar before it, which tells it from our own lines."""
        if kind not in (live.OUTPUT, live.SKIPPED):
            return _painted(f"{self._host} {rendered(text)}", kind)
        prefix = _painted(f"{self._host} {one_line(label)} |", live.BEGUN)
        if kind == live.SKIPPED:
            return f"{prefix} {_painted(rendered(text), kind)}"
        return f"{prefix} {rendered(text, colour=color.ANSIBLE_COLOR)}".rstrip()


def _painted(text: str, kind: str) -> str:
    return str(color.stringc(text, getattr(constants, _COLOUR_SETTINGS[kind])))
