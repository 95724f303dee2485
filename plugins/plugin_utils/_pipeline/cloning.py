# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Has the workers run the clone's script, for the pipeline's source and for what it includes."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...module_utils._ansible.worker.request import JobRequest
from ...module_utils._base.errors import SandboxError
from ...module_utils._job.git.options import server_of
from ...module_utils._sandbox.network.proxy_spec import DEFAULT_IMAGE, AllowEntry
from .host import Attempt, Host
from .hosts import Hosts
from .record import INFRASTRUCTURE
from .settings import HostSettings, dictionary

Result = dict[str, Any]
# The clone gets none of these options, which are meant for the jobs' own containers.
_NOT_FOR_THE_CLONE = (
    "allow cache docker env exclude keep network pull read_only secrets services setup trust_image user writable"
)


class SourceFailed(SandboxError):
    def __init__(self, result: Mapping[str, Any]) -> None:
        super().__init__(result["msg"])
        self.is_the_hosts = _is_the_hosts_fault(result) or may_have_left_something(result)


def git_options(host: HostSettings) -> dict[str, Any]:
    return dictionary("options.git", host.options.get("git"))


def own_hosts(url: str) -> list[AllowEntry]:
    """Return the repository's server, and its host's web ports."""
    server = server_of(url)
    return [server, server._replace(port=None)]


def has_login(url: str, host: HostSettings) -> bool:
    """Whether a clone on this host can read more than anyone can."""
    return bool(git_options(host).get("key") or re.match("(?i)https://.*@", url) or host.merged.get("credentials"))


def clone_options(host: HostSettings, **own: object) -> dict[str, Any]:
    """Return the options of a job that only clones."""
    options = {name: value for name, value in host.merged.items() if name not in _NOT_FOR_THE_CLONE.split()}
    image = options.get("proxy_image") or DEFAULT_IMAGE
    return {**options, "image": image, "steps": [{"name": "clone", "argv": ["true"]}], **own}


def run_clones(hosts: Hosts, wanted: Sequence[Callable[[Host], JobRequest]]) -> list[Result]:
    """Run them at once, each on the first host that does not fail it."""
    no_host = {"failed": True, "changed": False, "msg": "No host is left for the clone."}
    results, pending = dict.fromkeys(range(len(wanted)), no_host), list(range(len(wanted)))
    for host in (each for each in hosts.live if pending and not each.has_ended):
        ended: dict[int, list[Result]] = {number: [] for number in pending}
        for number in pending:
            host.start(Attempt(wanted[number](host), lambda _: None, lambda _: None, ended[number].append))
        hosts.wait(lambda: all(ended.values()))  # noqa: B023
        results.update({number: each[0] for number, each in ended.items()})
        pending = [n for n in pending if _is_the_hosts_fault(results[n]) and not may_have_left_something(results[n])]
    return list(results.values())


def _is_the_hosts_fault(result: Mapping[str, Any]) -> bool:
    return bool(result["failed"] and result.get("failure_kind", INFRASTRUCTURE) == INFRASTRUCTURE)


def may_have_left_something(result: Mapping[str, Any]) -> bool:
    """Whether a job has left something on its host, or has changed the host and is not known to have cleaned up."""
    return bool(result.get("remaining") or (result.get("changed", True) and not result.get("verified")))
