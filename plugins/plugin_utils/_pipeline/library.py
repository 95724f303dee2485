# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Fetches what a pipeline includes from elsewhere, in a sandbox that reaches only the hosts that are allowed."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ...module_utils._ansible.worker.request import JobRequest, Output
from ...module_utils._base.errors import BadInput
from ...module_utils._base.text.display import one_line, quoted
from ...module_utils._base.units import MIB, format_size
from ...module_utils._core.engine.deadline import Deadline
from ...module_utils._job.git.options import server_of
from ...module_utils._sandbox.network.proxy_spec import AllowEntry, parse_allow_entry
from .._gitlab.jobs import include_name
from .._gitlab.limits import MOST_INCLUDES, Unsupported, time_limits_paused
from .._gitlab.origins import DEFAULT_REF, Fetched, Library, Origin
from .._gitlab.pipeline import matches_any
from .._gitlab.project import Directory
from .._source import included
from .allow_list import entry_for
from .cloning import Result, SourceFailed, clone_options, git_options, has_login, own_hosts, run_clones
from .host import Host
from .hosts import Hosts
from .locations import DIRECTORY, DOWNLOAD, Location, locate, mapping_key, without_login
from .requests import new_id
from .settings import Settings

_AT_ONCE = 4
_SECONDS_IN_ALL, _LARGEST_IN_ALL = 600, 32 * MIB


class HostLibrary(Library):
    """`server` is the repository's, as HOST or HOST:PORT. `store` is the controller's directory of archives."""

    def __init__(self, settings: Settings, server: str | None, hosts: Hosts, store: str) -> None:
        self.used: dict[Origin, dict[str, str | None]] = {}  # The rows for summary.json.
        self.reached: set[str] = set()  # The entries of an allow-list that would admit what was fetched.
        self._settings = settings
        self._hosts = hosts
        self._store = store
        self._own_url = settings.url
        if settings.url and not (settings.is_trusted or re.match("(?i)https?:", settings.url)):
            self._own_url = f"https://{server_of(settings.url).host}/{settings.source.partition('/')[2]}"
        self._own_hosts: list[AllowEntry] = []
        with suppress(BadInput):  # A directory's remote can be anything.
            self._own_hosts = own_hosts(settings.url or f"https://{server or ''}/")
        self._fetched: dict[Location, Fetched | Unsupported] = {}
        self._size = 0
        self._deadline = Deadline(_SECONDS_IN_ALL)

    def prefetch(self, origins: Collection[Origin]) -> None:
        wanted: dict[Location, None] = {}
        for origin in origins:
            with suppress(Unsupported):
                wanted[self._locate(origin)[0]] = None
        due = [each for each in wanted if each not in self._fetched and each.kind != DIRECTORY]
        with time_limits_paused():
            for start in range(0, len(due), _AT_ONCE):
                self._fetch(due[start : start + _AT_ONCE])

    def get(self, origin: Origin) -> Fetched:
        location, paths = self._locate(origin)
        if location.kind == DIRECTORY and location not in self._fetched:
            self._fetched[location] = Fetched(Directory(location.address))
        self.prefetch([origin])
        if isinstance(found := self._fetched[location], Unsupported):
            raise found
        address = without_login(location.address)
        if paths:
            found = found._replace(file=next((each for each in paths if each in found.project.files), None))
            if not found.file:
                raise Unsupported(f"{quoted(address)} has no file {quoted(paths[0])}.")
        ref = found.version or (None if origin.ref == DEFAULT_REF else origin.ref)
        self.used[origin] = {"name": one_line(origin.name), "from": address, "ref": ref, "commit": found.commit}
        return found

    def warnings(self) -> list[str]:
        used = {mapping_key(origin, self._settings.includes) for origin in self.used}
        unused = (key for key in self._settings.includes if key not in used)
        return [f"Nothing was included through {quoted(key)} in sandbox_pipeline_includes." for key in unused]

    def _locate(self, origin: Origin) -> tuple[Location, Sequence[str]]:
        words = [word.strip() for each in self._settings.skipped for word in (each, *each.split(","))]
        patterns = [each for each in words if each.startswith("include:")]  # Any other may be meant for jobs.
        if origin.name in words or matches_any([include_name(origin.name)], patterns):
            raise Unsupported("It is in sandbox_pipeline_skip.")
        location, paths = locate(origin, self._settings.includes, self._own_url)
        if not self._settings.is_trusted:
            location = location._replace(address=without_login(location.address))
        if location.kind != DIRECTORY and not location.is_mapped:
            self._require_allowed(location)
        return location, paths

    def _require_allowed(self, location: Location) -> None:
        """This spares a sandbox, and words the refusal. It is the proxy that enforces the list."""
        server = _server(location)
        given = (entry for host in self._hosts.all.values() for entry in host.settings.options.get("allow", []))
        if not any(
            each.admits(server.host, server.ports[0]) for each in (*self._own_hosts, *map(parse_allow_entry, given))
        ):
            raise Unsupported(
                f"It is on {entry_for(*server)}, which is not the repository's host. "
                "Add that to sandbox_pipeline_allow, or give another place in sandbox_pipeline_includes."
            )

    def _fetch(self, locations: Sequence[Location]) -> None:
        if self._deadline.passed() or len(self._fetched) >= MOST_INCLUDES:
            words = f"At most {MOST_INCLUDES} places are fetched, within {_SECONDS_IN_ALL} s."
            self._fetched.update(dict.fromkeys(locations, Unsupported(words)))
            return
        has_a_host = bool(self._hosts.live)  # Check mode lists a directory's jobs without one.
        results = run_clones(self._hosts, [partial(self._request, each) for each in locations])
        for location, result in zip(locations, results):
            if result["failed"] and (failure := SourceFailed(result)).is_the_hosts and has_a_host:
                raise failure
            self._fetched[location] = self._taken(location, result)

    def _taken(self, location: Location, result: Result) -> Fetched | Unsupported:
        if result["failed"]:
            url, hosts = self._settings.url or "", self._hosts.all.values()
            is_withheld = not self._settings.is_trusted and any(has_login(url, each.settings) for each in hosts)
            advice = "\nOnly a trusted pipeline's includes are fetched with a login." if is_withheld else ""
            return Unsupported(f"It could not be fetched. {result['msg']}{advice}")
        [name] = result["archives"]
        path = os.path.join(self._store, name)
        if (size := self._size + os.path.getsize(path)) > _LARGEST_IN_ALL:
            os.unlink(path)
            return Unsupported(f"The YAML files and listings of all includes are over {format_size(_LARGEST_IN_ALL)}.")
        self._size = size
        project, commit, version = included.read_fetched(path)
        if not (location.is_mapped or _server(location) in self._own_hosts):
            self.reached.add(entry_for(*_server(location)))
        return Fetched(project, included.DOWNLOADED if location.kind == DOWNLOAD else None, commit, version)

    def _request(self, location: Location, host: Host) -> JobRequest:
        settings, is_download = host.settings, location.kind == DOWNLOAD
        git: dict[str, Any] = {"repo": location.address, "version": location.ref, "depth": 1}
        script = included.repository_script(location.patterns, location.tags)
        if is_download:
            git["repo"], script = _site(location.address), included.download_script(without_login(location.address))
        allow = [*self._own_hosts, *([_server(location)] if location.is_mapped else [])]
        options = clone_options(
            settings,
            git=git,
            allow=[*map(str, allow), *settings.options.get("allow", [])],
            max_size=_LARGEST_IN_ALL,
            timeout=max(round(self._deadline.left()), 1),
        )
        if self._settings.is_trusted:
            git.update({name: git_options(settings).get(name) for name in ("key", "known_hosts")})
        else:
            options.pop("credentials", None)
        request_id = new_id()
        outputs = [Output(f"{request_id}.answers", ["."])]
        return JobRequest(request_id, options, outputs=outputs, clone_script=script)


def _site(url: str) -> str:
    return "/".join(url.split("/")[:3]) + "/"


def _server(location: Location) -> AllowEntry:
    try:
        return server_of(_site(location.address) if location.kind == DOWNLOAD else location.address)
    except BadInput:
        raise Unsupported(
            f"Nothing can be fetched from {quoted(without_login(location.address))}. "
            "Give a place for it in sandbox_pipeline_includes."
        ) from None
