# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Asks the kernel about a running sandbox, by a short command that its workload cannot tamper with."""

from __future__ import annotations

from ..._engine.engine import Engine
from ..._model.errors import VerificationFailed
from ..._model.kernel import REPORT_SCRIPT, KernelReport
from ..._model.lease import KEEPER_USER
from ..._model.resources import Resource
from ..._model.units import KIB
from ..._text.capture import OutputCapture


def ask_kernel(engine: Engine, container: Resource) -> KernelReport:
    engine, output = engine.within(engine.api_timeout), OutputCapture(64 * KIB)
    exec_id = engine.create_exec(container, ["/bin/sh", "-c", REPORT_SCRIPT], {}, KEEPER_USER, "/", stdin=False)
    engine.run_exec(container, exec_id, None, lambda _, data: output.add(data))
    report = KernelReport(output.text())
    if not report.is_complete:
        words = f"the sandbox's limits and network could not be read from inside it: {output.text() or 'no output'}"
        raise VerificationFailed("start-exec", container.name, 200, words)
    return report
