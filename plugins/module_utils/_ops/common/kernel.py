# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Asks the kernel about a running sandbox, by a short command that its workload cannot tamper with."""

from __future__ import annotations

from collections.abc import Iterable

from ..._engine.engine import Engine
from ..._model.errors import VerificationFailed
from ..._model.kernel import REPORT_SCRIPT, KernelReport
from ..._model.lease import KEEPER_USER
from ..._model.resources import Resource
from ..._model.survey import SURVEY_SCRIPT, Survey, read_survey
from ..._model.units import MIB
from ..._text.capture import OutputCapture


def ask_kernel(engine: Engine, container: Resource) -> KernelReport:
    output = run_as_keeper(engine, container, REPORT_SCRIPT)
    if not (report := KernelReport(output)).is_complete:
        raise _unreadable(container, "limits and network", output)
    return report


def survey(engine: Engine, main: Resource, awaited_ports: Iterable[Iterable[int]] = ()) -> Survey:
    output = run_as_keeper(engine, main, SURVEY_SCRIPT, *(" ".join(map(str, group)) for group in awaited_ports))
    if (found := read_survey(output)) is None:
        raise _unreadable(main, "processes and ports", output)
    return found


def run_as_keeper(engine: Engine, container: Resource, script: str, *arguments: str) -> str:
    engine, output = engine.within(engine.api_timeout), OutputCapture(4 * MIB)
    exec_id = engine.create_exec(container, ["/bin/sh", "-c", script, "sh", *arguments], {}, KEEPER_USER, "/", False)
    engine.run_exec(container, exec_id, None, lambda _, data: output.add(data))
    return output.text()


def _unreadable(container: Resource, what: str, output: str) -> VerificationFailed:
    words = f"the sandbox's {what} could not be read from inside it: {output or 'no output'}"
    return VerificationFailed("start-exec", container.name, 200, words)
