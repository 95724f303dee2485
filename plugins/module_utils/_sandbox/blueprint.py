# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Completes a sandbox's spec with what the engine and the images say, before any of its resources is made."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._container.container_spec import DEFAULT_CPUS, ContainerSpec
from .._disk.limits import with_image_volumes
from .._engine.engine import Engine
from .._images.derive import ImageDeriver
from .._report.outcome import Outcome
from .._resources.objects import Image
from .._services.service_spec import complete_service, refuse_shared_ports, service_name
from .._teardown.ledger import Ledger
from .compare import sidecar_settings
from .instance import Instance
from .sandbox_spec import SandboxSpec


class Blueprint(NamedTuple):
    spec: SandboxSpec  # Each service has its derived image, user, command and volumes.
    base: Image  # The main container's image, as the user named it.
    derived: list[Image]  # The main container's image comes first.
    sidecar_settings: dict[str, object]  # These are stored, for a later create to compare.


def with_default_cpus(engine: Engine, spec: SandboxSpec) -> SandboxSpec:
    engine.connect()
    if all(each.limits.cpus for each in spec.containers):
        return spec
    cpus = min(DEFAULT_CPUS, engine.cpu_count())
    limited = (each._replace(limits=each.limits._replace(cpus=each.limits.cpus or cpus)) for each in spec.containers)
    return spec._replace(containers=tuple(limited))


def draw_blueprint(
    engine: Engine,
    ledger: Ledger,
    instance: Instance,
    spec: SandboxSpec,
    images: dict[str, Image],
    outcome: Outcome[Any],
) -> Blueprint:
    """Derive the images that the containers will run, and return the completed spec. Warnings go to `outcome`."""
    refuse_shared_ports(spec.sidecars, images)
    derived, base = [], images[spec.main.image]

    def derive(container: ContainerSpec) -> Image:
        deriver = ImageDeriver(engine, ledger, instance.labels(spec.ttl), container, images[container.image])
        derived.append(outcome.include(deriver.run()))
        return derived[-1]

    derive(spec.main)
    main = with_image_volumes(spec.main, base) if spec.disk else spec.main
    sidecars = tuple(
        complete_service(each, images[each.image], derive(each), bool(spec.allow)) if service_name(each.role) else each
        for each in spec.sidecars
    )
    return Blueprint(spec._replace(containers=(main, *sidecars)), base, derived, sidecar_settings(spec, images))
