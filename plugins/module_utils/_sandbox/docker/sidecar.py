# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The sidecar that holds the engine inside a sandbox. It has more than any other container, and the kernel is asked.

It is not privileged and has no device. dockerd runs in a nested user namespace: see scripts.py.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.errors import UnfitHost
from ..._base.files.pack import archive_below
from ..._base.text.display import one_line
from ..._base.workspace import Entry
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.resources.objects import VOLUME, Container, Resource
from ..container.config import Config
from ..container.container_spec import DOCKER, ROOT_USER, WORKSPACE_VOLUME, ContainerSpec, Limits, Readiness, VolumeSpec
from ..container.inside import run_as_keeper
from ..container.kernel_report import REPORT_SCRIPT, KernelReport, capability_mask
from ..container.temporary import TemporaryContainer
from ..network.proxy_spec import ProxySpec
from . import registry
from .scripts import AUTHORITIES, DATA, PROFILE, start_command
from .seccomp import seccomp_profile
from .settings import PORT, DockerSpec

# The set-up writes the nested namespace's ids with three of them, and makes the veth pair with NET_ADMIN.
CAPABILITIES = {"SETGID": 6, "SETUID": 7, "NET_ADMIN": 12, "SETFCAP": 31}
_TIME_TO_START = 300
_NEEDS_USER_NAMESPACE = (
    "docker needs an engine with a user namespace, as its sidecar's root would otherwise be the host's. Use Docker "
    "with userns-remap, or a rootless engine. The role sandbox_host sets up either."
)
# It lists what each process of the sidecar has. One in the nested namespace has another map of ids than this script.
_LIST_PRIVILEGES = """
read -r own_ids </proc/self/uid_map; read -r own_cgroup </proc/self/cgroup
for process in /proc/[0-9]*; do
  [ $process != /proc/$$ ] && read -r ids <$process/uid_map && read -r cgroup <$process/cgroup &&
    [ "$cgroup" = "$own_cgroup" ] && while read -r name value; do
      case $name in
        Seccomp:|NoNewPrivs:) echo "has $name $value";;
        CapPrm:|CapBnd:) [ "$ids" != "$own_ids" ] || echo "has $name $value";;
      esac
    done <$process/status
done 2>/dev/null
"""
_PRIVILEGES = {
    "has Seccomp: 2",
    "has NoNewPrivs: 1",
    f"has CapPrm: {capability_mask({})}",
    f"has CapBnd: {capability_mask(CAPABILITIES)}",
}


def docker_sidecar(spec: DockerSpec, main: ContainerSpec, services: Sequence[str], proxy: ProxySpec) -> ContainerSpec:
    """Return the sidecar. Its limits are as high as the main container's, and all inner containers share them."""
    paths = [DATA, *([registry.STORE] if spec.registry else [])]
    return ContainerSpec(
        role=DOCKER,
        image=spec.image,
        user=ROOT_USER,
        env={},
        limits=main.limits,
        runtime=main.runtime,
        command=start_command(spec, services, has_proxy=bool(proxy.allow)),
        volumes=(*(VolumeSpec(path, DOCKER) for path in paths), WORKSPACE_VOLUME),
        ready=Readiness(ports=((PORT,),), timeout=_TIME_TO_START),
        files=(Entry(AUTHORITIES, 0o644, 0, 0, proxy.authorities),) if proxy.authorities else (),
    )


def require_user_namespace(engine: Engine) -> None:
    """Refuse before anything is made. The sidecar's set-up asks the kernel, too."""
    if not engine.has_user_namespace():
        raise UnfitHost(_NEEDS_USER_NAMESPACE)


def with_room_to_nest(config: Config, engine: Engine, ledger: Ledger) -> Config:
    """Return the sidecar's config. The kernel mounts a new /proc only where no part of the old one is masked."""
    host, profile = config["HostConfig"], seccomp_profile()
    unmasked: Config = {"MaskedPaths": [], "ReadonlyPaths": []}
    options = [*host["SecurityOpt"], "apparmor=unconfined"]
    if not engine.traits.has_dockers_security_options:
        unmasked, profile = {}, _as_file(profile, config, engine, ledger)
        options.append("unmask=ALL")
    more = {"CapAdd": list(CAPABILITIES), "CgroupnsMode": "private", "SecurityOpt": [*options, f"seccomp={profile}"]}
    return {**config, "HostConfig": {**host, **unmasked, **more}}


def _as_file(profile: str, config: Config, engine: Engine, ledger: Ledger) -> str:
    """Write the profile to the sidecar's new volume, and return its path on the engine's machine.

    Podman reads it once, when it makes the container, and so before anything could change it.
    """
    mount = next(each for each in config["HostConfig"]["Mounts"] if each["Target"] == DATA)
    with TemporaryContainer(engine, ledger, config["Labels"], "seccomp") as temporary:
        container = temporary.create_for_files(config["Image"], Mounts=[mount])
        entry = Entry(PROFILE, 0o644, 0, 0, profile.encode())
        engine.put_archive(container, DATA, [archive_below(DATA, [entry])])
    volume = engine.inspect_volume(Resource(VOLUME, mount["Source"], mount["Source"], {}), "inspect-volume")
    return volume.directory + PROFILE.removeprefix(DATA)


def verify_sidecar(engine: Engine, sidecar: Container, main: Container) -> None:
    """Ask the kernel, once the engine is ready. By then no process may have a capability in the sandbox's namespace."""
    output = run_as_keeper(engine, sidecar, REPORT_SCRIPT + _LIST_PRIVILEGES)
    wanted = ContainerSpec(DOCKER, sidecar.image_id, ROOT_USER, {}, Limits(main.memory, main.cpus, main.pids))
    objection = KernelReport(output).objection(wanted, networked=True, has_keeper=True, capabilities=CAPABILITIES)
    if (seen := {line for line in output.splitlines() if line.startswith("has ")}) != _PRIVILEGES:
        objection = f"the kernel says that it {one_line(' and '.join(sorted(seen - _PRIVILEGES))) or 'has no process'}."
    if objection:
        raise UnfitHost(f"The engine did not make the sidecar for docker as asked: {objection}")
