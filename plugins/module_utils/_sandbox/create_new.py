# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Creates and starts a job's sandbox, and fails if its name is already in use."""

from __future__ import annotations

from functools import partial
from typing import Any

from .._engine.engine import Engine
from .._images.pull import obtain_image, present_image
from .._report.outcome import Outcome
from .._resources.sandboxes import SandboxContainers
from .._teardown.ledger import Ledger
from .blueprint import draw_blueprint, with_default_cpus
from .instance import Instance
from .provision import provision
from .sandbox_spec import SandboxSpec
from .start import start_sandbox


def check_new_sandbox(engine: Engine, instance: Instance, spec: SandboxSpec) -> None:
    """Raise what `create_new_sandbox` would raise before it changes anything."""
    engine.connect()
    instance.refuse_others(engine)
    for name in spec.image_names:
        present_image(engine, name, spec.pull)


def create_new_sandbox(
    engine: Engine, ledger: Ledger, instance: Instance, spec: SandboxSpec, outcome: Outcome[Any]
) -> SandboxContainers | None:
    """Return the started containers, or None after a failure. The caller must wait for the sidecars to be ready."""
    spec = with_default_cpus(engine, spec)
    instance.refuse_others(engine)
    images = {name: obtain_image(engine, name, spec.pull, outcome) for name in spec.image_names}
    containers = provision(
        engine, ledger, instance, partial(draw_blueprint, engine, ledger, instance, spec, images, outcome)
    )
    outcome.include(start_sandbox(engine, ledger, containers, spec))
    return None if outcome.has_errors else containers.as_running(ledger.keys)
