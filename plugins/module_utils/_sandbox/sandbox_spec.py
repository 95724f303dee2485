# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The sandbox that a task asks for, as plain data."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from .container.container_spec import DOCKER, ContainerSpec, host_names
from .images.pull import Pull
from .network.basics import LOOPBACK, PROXY_ROLES, TRUST_VARIABLES, added_to, proxy_variables
from .network.proxy_spec import AllowEntry, ProxySpec

if TYPE_CHECKING:
    from .docker.settings import DockerSpec


class SandboxSpec(NamedTuple):
    name: str
    ttl: float
    pull: Pull
    bridge: bool
    labels: dict[str, str]
    containers: tuple[ContainerSpec, ...]  # The main one, and then the sidecars in the order of their start.
    proxy: ProxySpec
    disk: int | None  # The most that the sandbox and its services may write.
    setup_digest: str | None = None  # That of the script which prepares the main container's image.
    step_containers: tuple[ContainerSpec, ...] = ()  # Each of these lasts for one step of a job.
    project_dir: str | None = None  # If set, the checkout has a volume of its own, which is mounted here too.
    caches_home: bool = False  # Whether a cache has a path under ~.
    clones: bool = False  # Whether a job also needs the proxy's image for its clone.
    is_for_commit: bool = False  # Whether the main container becomes an image, which must keep no variable of ours.
    trusts_images: bool = True  # If not, our own scripts run on the proxy's image, or with the BusyBox from it.
    docker: DockerSpec | None = None  # The engine inside.

    @property
    def main(self) -> ContainerSpec:
        return self.containers[0]

    @property
    def sidecars(self) -> tuple[ContainerSpec, ...]:
        return self.containers[1:]

    @property
    def allow(self) -> tuple[AllowEntry, ...]:
        return self.proxy.allow

    @property
    def service_names(self) -> list[str]:
        return host_names(self.sidecars)

    @property
    def hosts(self) -> dict[str, str]:
        """The address of each name that stands for a part of the sandbox."""
        return {**dict.fromkeys(self.service_names, LOOPBACK), **(self.docker.hosts if self.docker else {})}

    def with_own_sidecars(self) -> SandboxSpec:
        """Return the sandbox with the sidecars that `docker` and `proxy` call for, in place of any earlier ones."""
        main, containers = self.main, [each for each in self.containers if each.role not in (DOCKER, *PROXY_ROLES)]
        if self.docker:
            from .docker.sidecar import docker_sidecar

            containers.append(docker_sidecar(self.docker, main, self.service_names, self.proxy))
        if self.allow:
            from .network.proxy import proxy_sidecars

            sidecars = proxy_sidecars(self.proxy, self.hosts, main.limits.cpus)
            containers += [each._replace(runtime=main.runtime) for each in sidecars]
        return self._replace(containers=tuple(containers))

    def env_of(self, container: ContainerSpec) -> dict[str, str]:
        """Return the container's own variables, with ours for the network and the engine inside."""
        if container.role in PROXY_ROLES:
            return container.env
        ours = dict(self.docker.variables) if self.docker else {}
        if self.allow:
            ours.update(proxy_variables(self.hosts))
        if self.proxy.usable_credentials and container.role in (None, DOCKER):  # A service lacks the workspace.
            ours.update(TRUST_VARIABLES)
        return {**ours, **added_to(ours, container.env)}

    @property
    def needs_keeper_container(self) -> bool:
        """Whether the image, or a root that can change its uid, could stop a keeper in the main container."""
        is_read_only = all(each.read_only for each in (*self.containers, *self.step_containers))
        return bool(self.docker) or not (self.trusts_images and is_read_only)

    @property
    def image_names(self) -> list[str]:
        names = [each.image for each in (*self.containers, *self.step_containers)]
        return list(dict.fromkeys([*names, self.proxy.image] if self.clones or not self.trusts_images else names))
