# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Creates the volumes, the network and the containers that a spec describes, and a job's new sandbox from them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .._base import errors
from .._core.engine.deadline import Deadline
from .._core.engine.engine import Engine
from .._core.engine.podman import is_name_conflict
from .._core.ledger import Ledger
from .._core.report.message import describe
from .._core.report.outcome import Outcome
from .._core.resources.labels import KEEPER, container_name, has_labels, workspace_name
from .._core.resources.objects import CONTAINER, NETWORK, VOLUME, Image, Resource
from .._core.resources.sandboxes import SandboxContainers
from . import configs
from .compare import differences
from .configs import Blueprint, make_blueprint, with_default_cpus
from .container.checkout import CHECKOUT_VOLUME, with_checkout
from .container.config import Config, with_role
from .container.container_spec import DOCKER, TOOLS_VOLUME, WORKSPACE_VOLUME, ContainerSpec, VolumeSpec
from .disk.limits import FileLimits, file_limits, space_for_new_sandbox, with_file_limits
from .images.derived_images import any_is_gone
from .images.pull import obtain_image, present_image
from .instance import WAIT_FOR_RIVAL, Instance
from .network.basics import PROXY_ROLES
from .sandbox_spec import SandboxSpec
from .start import start_sandbox

_RETRIES_AFTER_PRUNE = 2
# Returns the containers of a rival create if they are to be adopted, and None if none are listed yet. Otherwise raises.
Adopt = Callable[[], "SandboxContainers | None"]


def provision(
    engine: Engine,
    ledger: Ledger,
    instance: Instance,
    draw: Callable[[], Blueprint],
    workspace: str | None = None,
    adopt: Adopt | None = None,
) -> SandboxContainers:
    """Create the sandbox's resources, on the volume `workspace` if one is given. Without `adopt`, refuse any rival.

    A prune can remove a derived image until its container exists. The images are then derived again.
    """
    for _ in range(_RETRIES_AFTER_PRUNE):
        blueprint = draw()
        try:
            return _Provisioner(engine, ledger, instance, blueprint).create_or_adopt(workspace, adopt)
        except errors.Refused as error:
            if error.op != "create-container" or not any_is_gone(engine, blueprint.derived):
                raise
        ledger.undo(instance)
    return _Provisioner(engine, ledger, instance, draw()).create_or_adopt(workspace, adopt)


class _Provisioner:
    def __init__(self, engine: Engine, ledger: Ledger, instance: Instance, blueprint: Blueprint) -> None:
        spec, keys = blueprint.spec, ledger.keys
        self._engine = engine
        self._ledger = ledger
        self._keys = keys
        self._spec = spec
        self._instance = instance
        self._blueprint = blueprint
        self._labels = {
            **spec.labels,
            **instance.labels(spec.ttl),
            **({keys.disk: str(spec.disk)} if spec.disk else {}),
        }
        self._stem = f"{container_name(keys, spec.name)}_{instance.id[:8]}"  # No rival's resource has such a name.
        self._volumes: dict[VolumeSpec, str] = {}
        self._network: str | None = None
        self._keeper: Resource | None = None
        self._tools: configs.Tools | None = None

    def create_or_adopt(self, workspace: str | None, adopt: Adopt | None) -> SandboxContainers:
        """Create the containers, or return a rival's if it was first. The main container's name is the lock."""
        deadline = Deadline(min(WAIT_FOR_RIVAL, self._engine.api_timeout))
        while True:
            self._instance.lost_name_race = False
            try:
                return self._containers(workspace or self._workspace(may_be_a_rivals=bool(adopt)))
            except errors.Refused as error:
                if not is_name_conflict(error) or deadline.passed():
                    raise
            self._instance.lost_name_race = True
            self._engine.pause(0.1)  # The engine reserves a name a moment before it lists the container.
            if not adopt:
                self._instance.refuse_others(self._engine)
            elif rival := adopt():
                return rival

    def _workspace(self, *, may_be_a_rivals: bool) -> str:
        """Create the workspace and return its name. If a rival was first, this is the volume that it made."""
        volume = self._volume(workspace_name(self._keys, self._spec.name), None)
        if not has_labels(volume.labels, self._keys.identity_labels(self._spec.name)):
            taken = f"A volume named {volume.name} exists and is not this sandbox's. Choose another name."
            if volume.labels:
                raise errors.PreconditionFailed(taken)
            raise errors.PreconditionFailed(
                f"{taken} It has no labels, as happens when the engine's disk fills up during a create. "
                f"If it holds nothing that you need, free the name with: docker volume rm {volume.name}"
            )
        if not (may_be_a_rivals or self._instance.scope.owns(volume)):
            raise errors.PreconditionFailed(
                f"Sandbox {self._spec.name} already exists: {describe(volume)}. Choose another name."
            )
        return volume.name

    def _containers(self, workspace: str) -> SandboxContainers:
        """Create the volumes, the network and the containers. A second call makes only what is still missing."""
        blueprint = self._blueprint
        engine, keys, spec, volumes = self._engine, self._keys, self._spec, self._volumes
        volumes[WORKSPACE_VOLUME] = workspace
        checkout = [CHECKOUT_VOLUME] if spec.project_dir else []
        for volume in (*(volume for container in spec.containers for volume in container.volumes), *checkout):
            if volume not in volumes:
                volumes[volume] = self._volume(f"{self._stem}_{len(volumes)}_{volume.role}", volume.role).name
        if spec.bridge and not self._network:
            self._network = self._ledger.create(
                self._instance, NETWORK, self._stem, lambda: engine.create_network(self._stem, self._labels)
            ).name
        limits = self._file_limits(workspace)

        def completed(container: ContainerSpec, config: Config) -> Config:
            if spec.allow and container.role not in PROXY_ROLES:
                from .network.relay import with_relay_as_resolver

                config = with_relay_as_resolver(config, engine.traits)
            if spec.project_dir and container.role not in PROXY_ROLES:
                name, labels = volumes[CHECKOUT_VOLUME], with_role(keys, self._labels, CHECKOUT_VOLUME.role)
                config = with_checkout(config, name, labels, spec.project_dir, is_main=container.role is None)
            if container.role == DOCKER:
                from .docker.sidecar import with_room_to_nest

                config = with_room_to_nest(config, engine, self._ledger)
            return with_file_limits(config, limits)

        if spec.needs_keeper_container and not self._keeper:
            self._tools = self._new_tools(blueprint.helper) if blueprint.helper else None
            config = configs.keeper_config(blueprint, keys, self._labels, self._tools)
            self._keeper = self._container(f"{self._stem}_{KEEPER}", config)
        ids: dict[str | None, str] = {KEEPER: self._keeper.id} if self._keeper else {}
        config = configs.main_config(
            blueprint, keys, self._labels, volumes, self._network, ids.get(KEEPER), self._tools
        )
        main = engine.inspect(self._container(container_name(keys, spec.name), completed(spec.main, config)))
        # If a prune took the volume just before the container mounted it, Podman has made it anew, with no labels.
        if not engine.traits.honours_no_copy and not (mounted := self._inspect_volume(workspace)).labels:
            self._instance.unlabelled.append(mounted)
            raise errors.PreconditionFailed(f"The workspace of {spec.name} was removed during the create.")
        # An engine that cannot enforce a setting drops it, with at most a warning.
        for difference in differences(spec, keys, main, blueprint.base):
            raise errors.UnfitHost(f"The engine did not make the sandbox as asked: its {difference}.")
        sidecars, ids[spec.main.role] = [], main.id
        for sidecar in spec.sidecars:
            labels = {**self._labels, keys.env: "=".join(sidecar.masked_env)}
            config = configs.sidecar_config(sidecar._replace(env=spec.env_of(sidecar)), keys, labels, volumes, ids)
            sidecars.append(self._container(f"{self._stem}_{sidecar.role}", completed(sidecar, config)))
            ids[sidecar.role] = sidecars[-1].id
        return SandboxContainers(main, sidecars, self._keeper)

    def _new_tools(self, helper: Image) -> configs.Tools:
        name, labels = f"{self._stem}_{TOOLS_VOLUME}", with_role(self._keys, self._labels, TOOLS_VOLUME)
        self._ledger.create(self._instance, VOLUME, name, lambda: self._engine.create_volume(name, labels))
        return configs.Tools(name, f"/.sandbox-tools-{self._instance.id}", helper.id)

    def _file_limits(self, workspace: str) -> FileLimits:
        made = [each for each in self._instance.created if each.key == (VOLUME, workspace)]
        volume, labels = made[0] if made else self._inspect_volume(workspace), self._instance.labels(self._spec.ttl)
        space = space_for_new_sandbox(
            self._engine, self._ledger, labels, volume, self._blueprint.helper or self._blueprint.base
        )
        return file_limits(space, self._spec.disk)

    def _inspect_volume(self, name: str) -> Resource:
        return self._engine.inspect_volume(Resource(VOLUME, name, name, {}), "inspect-volume")

    def _volume(self, name: str, role: str | None) -> Resource:
        labels = with_role(self._keys, self._labels, role)
        return self._ledger.create(
            self._instance, VOLUME, name, lambda: self._engine.create_volume(name, labels, self._spec.disk)
        )

    def _container(self, name: str, config: Config) -> Resource:
        return self._ledger.create(self._instance, CONTAINER, name, lambda: self._engine.create_container(name, config))


def check_new_sandbox(engine: Engine, instance: Instance, spec: SandboxSpec) -> None:
    """Raise what `create_new_sandbox` would raise before it changes anything."""
    engine.connect()
    instance.refuse_others(engine)
    require_fit_engine(engine, spec)
    for name in spec.image_names:
        present_image(engine, name, spec.pull)


def require_fit_engine(engine: Engine, spec: SandboxSpec) -> None:
    if spec.docker:
        from .docker.sidecar import require_user_namespace

        require_user_namespace(engine)


def obtain_images(
    engine: Engine, ledger: Ledger, instance: Instance, spec: SandboxSpec, outcome: Outcome[Any]
) -> dict[str, Image]:
    """Return the sandbox's images by name."""
    require_fit_engine(engine, spec)
    if spec.trusts_images:
        return {name: obtain_image(engine, name, spec.pull, outcome) for name in spec.image_names}
    from .images.untrusted import obtain_untrusted_images

    return obtain_untrusted_images(engine, ledger, instance, spec, outcome)


class NewSandbox(NamedTuple):
    containers: SandboxContainers | None = None  # None after a failure.
    user_namespace: bool | None = None


def create_new_sandbox(
    engine: Engine,
    ledger: Ledger,
    instance: Instance,
    spec: SandboxSpec,
    images: dict[str, Image],
    prepared: Image | None,
    outcome: Outcome[Any],
    workspace: str | None = None,
) -> NewSandbox:
    """Create and start the containers, on the volume `workspace` if one is given.

    The caller must wait for the sidecars to be ready.
    """
    spec = with_default_cpus(engine, spec)
    draw = partial(make_blueprint, engine, ledger, instance, spec, images, prepared, outcome)
    containers = provision(engine, ledger, instance, draw, workspace)
    started = outcome.include(start_sandbox(engine, ledger, containers, spec))
    if outcome.has_errors:
        return NewSandbox()
    return NewSandbox(containers._replace(main=started.main).as_running(ledger.keys), started.user_namespace)
