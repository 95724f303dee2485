"""The kinds of host. Each is a new guest that the role sandbox_host has set up."""

import json
from typing import NamedTuple

from tests.support.controller import COLLECTION
from tests.support.guest import PATIENCE


class Kind(NamedTuple):
    engine: str
    user: str = ""
    daemon: tuple = ()  # The settings in Docker's daemon.json, before the role runs.
    bare: bool = False  # Whether the role has to install Docker.
    selinux: bool = False  # Whether the guest enforces SELinux, in place of AppArmor.

    @property
    def remapped(self):
        """The role turns on userns-remap only for a root Docker that it installs."""
        return self.bare and not self.user

    @property
    def user_namespace(self):
        return self.remapped or bool(self.user)

    @property
    def quotas(self):
        """The role refuses the containerd store, and Debian's SELinux policy does not let mount write to its file."""
        return not (self.user or self.selinux or "features" in dict(self.daemon))

    @property
    def variables(self):
        where = {"sandbox_host_data_size": "2500M"} if self.quotas else {"sandbox_host_user": self.user}
        return {"sandbox_host_engine": self.engine, "sandbox_host_proxy_image": False, **where}


KINDS = {
    "docker": Kind("docker"),
    "docker-rootless": Kind("docker", "runner", bare=True),
    "docker-userns": Kind("docker", daemon=(("labels", ["setting=kept"]),), bare=True),
    "docker-containerd": Kind("docker", daemon=(("features", {"containerd-snapshotter": True}),)),
    "podman": Kind("podman"),
    "podman-rootless": Kind("podman", "runner"),
    "selinux": Kind("docker", daemon=(("selinux-enabled", True),), selinux=True),
}
UNFIT = "unfit"  # One more guest, for hosts that have been set up badly.


def play(controller, guest, *roles, tasks=(), flags=(), **variables):
    path = controller.directory / "roles.yml"
    names = [f"{COLLECTION}.sandbox_{role}" for role in roles]
    body = {"hosts": "all", "become": True, "gather_facts": False, "roles": names, "tasks": tasks, "vars": variables}
    path.write_text(json.dumps([body]))
    return controller.start("ansible-playbook", path, "--inventory", guest.inventory, *flags).wait(seconds=2 * PATIENCE)


def report(run):
    """The fact sandbox_host_report, as the play has last set it."""
    facts = [result["ansible_facts"] for result in run.results if "ansible_facts" in result]
    return [each["sandbox_host_report"] for each in facts if "sandbox_host_report" in each][-1]
