# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Completes a sandbox's spec with what the engine and the images say, and makes its containers' configurations."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._base import workspace
from .._base.errors import PreconditionFailed
from .._base.text.display import quoted
from .._base.units import MIB
from .._base.workspace import HOME, WORKSPACE, is_under
from .._core.engine.engine import Engine
from .._core.ledger import Ledger
from .._core.report.outcome import Outcome
from .._core.resources.labels import HELPER_IMAGE_LABEL, KEEPER, TOOLS_LABEL, USER_NAME_LABEL, LabelKeys
from .._core.resources.objects import Image, trusted_shell
from .compare import sidecar_settings
from .container import lease
from .container.accounts import account
from .container.config import Config, container_path, hardened_config, volume_mount, with_role
from .container.container_spec import (
    DEFAULT_CPUS,
    HOME_VOLUME,
    HOSTNAME,
    KEEPER_CAPABILITIES,
    ROOT_USER,
    TOOLS_IN_HELPER,
    TOOLS_VOLUME,
    ContainerSpec,
    VolumeSpec,
    service_name,
)
from .container.first_processes import IDLE_SCRIPT, REQUIRE_KERNEL_FILES, ending_with_the_lease, separate_keeper_command
from .container.temporary import TemporaryContainer
from .disk.limits import with_image_volumes
from .images.derive import ImageDeriver
from .instance import Instance
from .network.basics import LOOPBACK, keeping_java_options
from .sandbox_spec import SandboxSpec
from .services.service_spec import complete_service, refuse_shared_ports


class Blueprint(NamedTuple):
    spec: SandboxSpec  # Each service has its derived image, user, command and volumes.
    base: Image  # The main container's image, as the user named it.
    derived: list[Image]  # The images that the containers run. The main container's comes first.
    sidecar_settings: dict[str, object]  # These are stored, for a later create to compare.
    home: str | None  # The home directory of a writable system, if a volume is mounted there for the caches.
    helper: Image | None  # The proxy's image, if the others are not trusted.


class Tools(NamedTuple):
    """The volume with the helper image's BusyBox. Its path is random, so that no image can have prepared for it."""

    volume: str
    path: str
    image_id: str


def with_default_cpus(engine: Engine, spec: SandboxSpec) -> SandboxSpec:
    engine.connect()
    if all(each.limits.cpus for each in spec.containers):
        return spec
    cpus = min(DEFAULT_CPUS, engine.cpu_count())
    limited = (each._replace(limits=each.limits._replace(cpus=each.limits.cpus or cpus)) for each in spec.containers)
    return spec._replace(containers=tuple(limited))


def make_blueprint(
    engine: Engine,
    ledger: Ledger,
    instance: Instance,
    spec: SandboxSpec,
    images: dict[str, Image],
    prepared: Image | None,
    outcome: Outcome[Any],
) -> Blueprint:
    """Derive the images that the containers will run, and return the completed spec. Warnings go to `outcome`."""
    refuse_shared_ports(spec.sidecars, images)
    derived, base, labels = [], images[spec.main.image], instance.labels(spec.ttl)
    if helper := None if spec.trusts_images else images[spec.proxy.image]:
        spec = spec._replace(containers=tuple(each.distrusting(images[each.image]) for each in spec.containers))

    def derive(container: ContainerSpec, image: Image) -> Image:
        derived.append(
            outcome.include(ImageDeriver(engine, ledger, labels, container, image, may_hold_keeper=not helper).run())
        )
        return derived[-1]

    main, home = spec.main.with_user_of(base), None
    # Jobs that race can each prepare an image of the same name, so an image derived from one goes by its id.
    derive(main._replace(image=prepared.id) if prepared else main, prepared or base)
    if spec.caches_home and not main.read_only:
        home = _home_for_caches(engine, ledger, labels, main, base, derived[0])
    if home and home not in main.writable:
        main = main._replace(volumes=(*main.volumes, VolumeSpec(home, HOME_VOLUME)))
    main = with_image_volumes(main, base) if spec.disk else main
    sidecars = tuple(
        complete_service(each, images[each.image], derive(each, images[each.image]))
        if service_name(each.role)
        else each
        for each in spec.sidecars
    )
    return Blueprint(
        spec._replace(containers=(main, *sidecars)), base, derived, sidecar_settings(spec, images), home, helper
    )


def _home_for_caches(
    engine: Engine, ledger: Ledger, labels: dict[str, str], main: ContainerSpec, base: Image, image: Image
) -> str | None:
    """Return the user's home if it needs a volume. A cache is copied by another container, which sees only volumes."""
    with TemporaryContainer(engine, ledger, labels, "home") as temporary:
        container = temporary.create_for_files(image.id, main.image_labels)
        given = {**base.env, **main.env}.get("HOME")
        home = posixpath.normpath(given or account(engine, container, main.user, wants_login=True).home)
        if home == HOME:
            return None
        info = engine.stat(container, home) if re.fullmatch("/[^:,]+", home) and not is_under(home, WORKSPACE) else None
    if not (info and info.is_dir):
        raise PreconditionFailed(
            f"A cache has a path under ~, but the home of {quoted(main.user)} is {quoted(home)}, which is not a "
            f"directory of its own in the image. Set HOME to {HOME} in env."
        )
    return home


def main_config(
    blueprint: Blueprint,
    keys: LabelKeys,
    labels: dict[str, str],
    volumes: Mapping[VolumeSpec, str],
    network: str | None,
    keeper_id: str | None,
    tools: Tools | None,
) -> Config:
    """Return the main container's config. All the sandbox's resources get `labels`. `volumes` has their names."""
    spec, main, base = blueprint.spec, blueprint.spec.main, blueprint.base
    settings = {
        "env": sorted(main.env),
        "labels": sorted(spec.labels),
        "runtime": main.runtime,
        "image": main.image,
        "image_id": base.id,
        "writable": main.writable,
        "helpers": {each.role: each.ready._asdict() for each in spec.sidecars},
        "allow": [str(each) for each in spec.allow],
        **blueprint.sidecar_settings,
        **({"setup": spec.setup_digest} if spec.setup_digest else {}),
        **({"home": blueprint.home} if blueprint.home else {}),
    }
    # When Docker disconnects a network, it drops each line of /etc/hosts that has only the container's own name.
    own_names = f"{HOSTNAME} {HOSTNAME}.localdomain" if network else HOSTNAME
    hosts = {own_names: LOOPBACK, **spec.hosts}
    if spec.allow:
        from .network.proxy import proxy_settings
        from .network.relay import loopback_addresses

        hosts.update(loopback_addresses(spec.allow))
        if proxy := proxy_settings(spec.proxy, labels[keys.instance]):
            settings["proxy"] = proxy
    host: Config = {"NetworkMode": network or "none", "ExtraHosts": [f"{name}:{hosts[name]}" for name in hosts]}
    if spec.sidecars or keeper_id:  # Neither a sidecar nor root has the capability to listen on port 22 or 80.
        host["Sysctls"] = {"net.ipv4.ip_unprivileged_port_start": "0"}
        # This lets ping do without NET_RAW. The kernel refuses a gid that the engine's user namespace does not map.
        host["Sysctls"]["net.ipv4.ping_group_range"] = "0 65535"
    config = command_container_config(
        main if spec.is_for_commit else with_image_variables(main._replace(env=spec.env_of(main)), base),
        (base, blueprint.derived[0]),
        keys,
        {**labels, keys.settings: json.dumps(settings)},
        _mounts(main, keys, labels, volumes),
        keeper_id,
        tools,
        **host,
    )
    return {**config, "Hostname": HOSTNAME}


def with_image_variables(spec: ContainerSpec, image: Image) -> ContainerSpec:
    """Complete the variables that add to the image's own."""
    return spec._replace(env={**keeping_java_options(spec.env, image.env), "PATH": container_path(spec.env, image.env)})


def command_container_config(
    spec: ContainerSpec,
    images: tuple[Image, Image],
    keys: LabelKeys,
    labels: dict[str, str],
    mounts: list[Config],
    keeper_id: str | None,
    tools: Tools | None,
    **host: object,
) -> Config:
    """Return the config of a container that commands run in. `images` are the user's, and the one to run.

    It shares the processes of the container `keeper_id`. Without one, it runs the lease keeper itself.
    """
    base, image = images
    labels, process = {**labels, keys.user: spec.user}, spec._replace(image=image.id, workdir=workspace.REPO)
    if spec.read_only:
        name = {"USER": image.labels[USER_NAME_LABEL]} if USER_NAME_LABEL in image.labels else {}
        env = lease.keeper_env({"HOME": workspace.HOME, **name, **spec.env}, base.env)
        process = process._replace(user=lease.KEEPER_USER, env=env)
    else:
        process = process._replace(user=ROOT_USER)
        labels[keys.login] = "=".join(name for name in ("HOME", "USER") if not {**base.env, **spec.env}.get(name))
    if not keeper_id:
        keeper = process._replace(command=lease.keeper_command(keys.expiry(labels) or 0))
        return hardened_config(keeper, labels, mounts, Init=True, **host)
    idle = process._replace(command=(*trusted_shell(None), IDLE_SCRIPT))
    if tools:
        idle = process._replace(command=(*trusted_shell(tools.path), REQUIRE_KERNEL_FILES + IDLE_SCRIPT))
        volume_labels = with_role(
            keys, {key: labels[key] for key in (keys.prefix, keys.id, keys.instance)}, TOOLS_VOLUME
        )
        mounts = [*mounts, volume_mount(tools.volume, tools.path, volume_labels, copy_image=False, read_only=True)]
        labels.update({HELPER_IMAGE_LABEL: tools.image_id, TOOLS_LABEL: tools.path})
    return {**hardened_config(idle, labels, mounts, PidMode=f"container:{keeper_id}", **host), "OpenStdin": True}


def keeper_config(blueprint: Blueprint, keys: LabelKeys, labels: dict[str, str], tools: Tools | None) -> Config:
    """Return the config of the keeper's own container. It has none of the user's variables or volumes.

    The engine fills the volume of `tools` from this container's image.
    """
    main, base, tools_labels = (
        blueprint.spec.main,
        blueprint.helper or blueprint.base,
        with_role(keys, labels, TOOLS_VOLUME),
    )
    spec = ContainerSpec(
        role=KEEPER,
        image=base.id,
        user=ROOT_USER,
        env=lease.keeper_env({}, base.env),
        limits=main.limits._replace(memory=64 * MIB, pids=64),
        runtime=main.runtime,
        command=separate_keeper_command(keys.expiry(labels) or 0),
    )
    config = hardened_config(
        spec,
        with_role(keys, labels, KEEPER),
        [volume_mount(tools.volume, TOOLS_IN_HELPER, tools_labels, copy_image=True, read_only=True)] if tools else [],
        CapAdd=list(KEEPER_CAPABILITIES),
        Init=False,
        # Without these, the engine would make and fill a volume for each VOLUME of the image.
        Tmpfs=dict.fromkeys(base.volumes, "ro"),
    )
    return {**config, "OpenStdin": True, "NetworkDisabled": True}


def sidecar_config(
    sidecar: ContainerSpec,
    keys: LabelKeys,
    labels: dict[str, str],
    volumes: Mapping[VolumeSpec, str],
    earlier: Mapping[str | None, str],
) -> Config:
    """Return a sidecar's config. `earlier` has the ids of the containers that exist by now, by role."""
    host: Config = {"NetworkMode": "bridge" if sidecar.on_bridge else f"container:{earlier[None]}"}
    if sidecar.has_own_lease:
        host.update(Init=True, IpcMode="shareable")
        sidecar = sidecar._replace(command=ending_with_the_lease(sidecar.command, keys.expiry(labels) or 0))
    else:
        host["PidMode"] = f"container:{earlier.get(KEEPER, earlier[None])}"
    if sidecar.shares_ipc_of:
        host["IpcMode"] = f"container:{earlier[sidecar.shares_ipc_of]}"
    return hardened_config(
        sidecar, with_role(keys, labels, sidecar.role), _mounts(sidecar, keys, labels, volumes), **host
    )


def _mounts(
    spec: ContainerSpec, keys: LabelKeys, labels: dict[str, str], names: Mapping[VolumeSpec, str]
) -> list[Config]:
    return [
        volume_mount(names[each], each.path, with_role(keys, labels, each.role), copy_image=each.role is not None)
        for each in spec.volumes
    ]
