# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Creates the volumes, the network and the containers that a spec describes. It starts nothing."""

from __future__ import annotations

import math
import time
from typing import NamedTuple

from ..._engine.container_config import Config, helper_config, main_config, with_role
from ..._engine.engine import Engine
from ..._model.difference import differences
from ..._model.disk import NEEDS_QUOTAS
from ..._model.errors import PreconditionFailed, Refused
from ..._model.labels import LabelKeys, has_labels
from ..._model.resources import CONTAINER, NETWORK, VOLUME, Image, Resource
from ..._model.sandbox import SandboxContainers
from ..._model.spec import WORKSPACE_VOLUME, SandboxSpec, VolumeSpec, container_name, workspace_name
from ..._model.units import format_timestamp
from .rollback import CreateRollback


class Images(NamedTuple):
    base: Image  # The main container's, as the user named it.
    derived: Image
    helper_settings: dict[str, object]  # For a later create to compare.


class Provisioner:
    """After a name conflict `containers` can be called again, and makes only what is still missing."""

    def __init__(self, engine: Engine, keys: LabelKeys, spec: SandboxSpec, rollback: CreateRollback) -> None:
        self._engine = engine
        self._keys = keys
        self._spec = spec
        self._rollback = rollback
        self.own_labels = {
            **keys.identity_labels(spec.name),
            keys.instance: rollback.instance,
            keys.expires: format_timestamp(math.ceil(time.time() + spec.ttl)),
        }
        self._labels = {**spec.labels, **self.own_labels, **({keys.disk: str(spec.disk)} if spec.disk else {})}
        # What is named after the instance cannot collide with a rival's.
        self._stem = f"{container_name(keys, spec.name)}_{rollback.instance[:8]}"
        self._volumes: dict[VolumeSpec, str] = {}
        self._network: str | None = None

    def workspace(self) -> Resource:
        """If a rival create was first, this is the volume that it made."""
        volume = self._volume(workspace_name(self._keys, self._spec.name), None)
        if not has_labels(volume.labels, self._keys.identity_labels(self._spec.name)):
            taken = f"A volume named {volume.name} exists and is not this sandbox's. Choose another name."
            if volume.labels:
                raise PreconditionFailed(taken)
            raise PreconditionFailed(
                f"{taken} It has no labels, as happens when the engine's disk fills up during a create. "
                f"If it holds nothing that you need, free the name with: docker volume rm {volume.name}"
            )
        return volume

    def containers(self, images: Images, workspace: str) -> SandboxContainers:
        engine, keys, spec, volumes = self._engine, self._keys, self._spec, self._volumes
        volumes[WORKSPACE_VOLUME] = workspace
        for volume in (volume for container in spec.containers for volume in container.volumes):
            if volume not in volumes:
                volumes[volume] = self._volume(f"{self._stem}_{len(volumes)}_{volume.role}", volume.role).name
        if spec.bridge and not self._network:
            self._network = self._rollback.track(
                NETWORK, self._stem, lambda: engine.create_network(self._stem, self._labels)
            ).name
        config = main_config(
            spec, keys, self._labels, (images.base, images.derived), volumes, self._network, images.helper_settings
        )
        main = engine.inspect(self._container(container_name(keys, spec.name), config))
        if not engine.traits.honours_no_copy:
            self._require_labelled(workspace)
        # An engine that cannot enforce a setting drops it, with at most a warning.
        for difference in differences(spec, keys, main, images.base):
            raise PreconditionFailed(f"The engine did not make the sandbox as asked: its {difference}.")
        helpers, ids = [], {spec.main.role: main.id}
        for helper in spec.containers[1:]:
            labels = {**self._labels, keys.env: "=".join(helper.env)}
            if not helper.on_bridge:
                helper = helper._replace(env={**dict(spec.shared_env), **helper.env})
            helpers.append(
                self._container(f"{self._stem}_{helper.role}", helper_config(helper, keys, labels, volumes, ids))
            )
            ids[helper.role] = helpers[-1].id
        return SandboxContainers(main, helpers)

    def _require_labelled(self, name: str) -> None:
        """Podman makes a volume anew, with no labels, if a prune has taken it just before the container mounts it."""
        volume = self._engine.inspect_volume(Resource(VOLUME, name, name, {}), "inspect-volume")
        if not volume.labels:
            self._rollback.unlabelled.append(volume)
            raise PreconditionFailed(f"The workspace of {self._spec.name} was removed during the create.")

    def _volume(self, name: str, role: str | None) -> Resource:
        labels = with_role(self._keys, self._labels, role)
        try:
            return self._rollback.track(VOLUME, name, lambda: self._engine.create_volume(name, labels, self._spec.disk))
        except Refused as error:
            if self._spec.disk and "quota" in error.message.lower():
                raise PreconditionFailed(f"The engine cannot enforce disk: {error.message}. {NEEDS_QUOTAS}") from error
            raise

    def _container(self, name: str, config: Config) -> Resource:
        return self._rollback.track(CONTAINER, name, lambda: self._engine.create_container(name, config))
