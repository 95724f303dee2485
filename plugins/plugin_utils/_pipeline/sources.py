# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gets a pipeline's source once: as archives for the jobs, as files for the translation, and as facts for the event."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from ansible.module_utils.common.validation import check_type_list

from ...module_utils._ansible.worker.request import JobRequest, Output
from ...module_utils._ansible.worker.tree import Tree
from ...module_utils._base.files.options import read_exclude
from ...module_utils._job.git.options import ScriptParts
from .._gitlab.event import Event
from .._gitlab.pipeline import Checkout
from .._gitlab.project import Project
from .._source import lfs, repository
from .._source.archive import ArchivedFiles, ArchivedProject
from .._source.directory import SourceDirectory
from .._source.facts import Facts, Revision
from .cloning import SourceFailed, clone_options, git_options, has_login, own_hosts, run_clones
from .host import Host
from .hosts import Hosts
from .requests import new_id
from .settings import HostSettings, Settings, read_boolean

Changes = Mapping[str, "Sequence[str] | None"]
_DEFAULT_DEPTH = 20
_PLAIN = Checkout(skips_lfs=True)


class Source(Protocol):
    facts: Facts
    project: Project
    trees: list[Tree]  # The archives without which a retry could not have the same source.

    def changes_since(self, refs: Collection[str]) -> Changes: ...

    def checkouts(self, wanted: Collection[Checkout], event: Event) -> dict[Checkout, Tree | None]: ...


class DirectorySource:
    """`earlier` are the facts and the archives of the run that is retried, in place of the directory as it is now."""

    def __init__(
        self,
        settings: Settings,
        revision: Revision,
        hosts: Hosts,
        store: str,
        scratch: str,
        earlier: tuple[Facts, list[Tree]] | None = None,
    ) -> None:
        self._directory: SourceDirectory | None = None
        if earlier:
            self.facts, self.trees = earlier
        else:
            src, dest, run_id = str(settings.src), settings.dest, new_id()
            given = (host.settings.options.get("exclude") or [] for host in hosts.all.values())
            exclude = read_exclude({"exclude": [pattern for each in given for pattern in check_type_list(each)]})
            inner = tuple(os.path.relpath(dest, src).split("/")) if dest.startswith(f"{src}/") else ()
            self._directory = SourceDirectory(src, scratch, exclude, inner, hosts.check)
            facts = self._directory.facts(revision, default_branch_of(settings))
            names = f"{run_id}.checkout", f"{run_id}.excluded"
            with open(os.path.join(store, names[0]), "xb") as file, open(os.path.join(store, names[1]), "xb") as rest:
                packed = self._directory.pack(file, rest)
            self.facts = facts._replace(is_dirty=packed.is_dirty)
            self.trees = [Tree(names[0], packed.last), Tree(names[1], "")]
        self.project: Project = ArchivedProject(ArchivedFiles(*(os.path.join(store, each.name) for each in self.trees)))

    def changes_since(self, refs: Collection[str]) -> Changes:
        return self._directory.changes_since(refs) if self._directory else dict.fromkeys(refs)

    def checkouts(self, wanted: Collection[Checkout], event: Event) -> dict[Checkout, Tree | None]:
        return dict.fromkeys(wanted, self.trees[0] if self.trees[0].last else None)


class RepositorySource:
    """`earlier` are the facts of the run that is retried."""

    def __init__(
        self,
        settings: Settings,
        revision: Revision,
        hosts: Hosts,
        store: str,
        earlier: Facts | None = None,
    ) -> None:
        self._settings = settings
        self._revision = revision
        self._hosts = hosts
        self._store = store
        version = earlier.commit_id if earlier else revision.version
        branch = (earlier.checked_out or "").removeprefix("refs/heads/") if earlier else ""
        variables = repository.epilogue_variables(revision, branch="" if branch.startswith("refs/") else branch)
        self.trees: list[Tree] = []
        answers, self._tree = self._clone(version, _PLAIN, variables)
        self.facts = earlier or repository.read_facts(answers, settings.source, default_branch_of(settings))
        files = ArchivedFiles(os.path.join(store, self._tree.name)) if self._tree else answers
        self.project: Project = ArchivedProject(files, repository.read_listing(answers))

    def changes_since(self, refs: Collection[str]) -> Changes:
        variables = repository.epilogue_variables(Revision(), refs)
        return repository.read_changes_since(self._clone(self.facts.commit_id, None, variables)[0], refs)

    def checkouts(self, wanted: Collection[Checkout], event: Event) -> dict[Checkout, Tree | None]:
        """The first clone serves every job that needs no submodules, LFS or more history. The rest share others."""
        usual = int(git_options(self._hosts.live[0].settings).get("depth", _DEFAULT_DEPTH)) if self._hosts.live else 0
        deeper = [each.depth for each in wanted if usual and each.depth is not None and not 0 < each.depth <= usual]
        deepest = 0 if 0 in deeper else max(deeper, default=None)
        branch = "" if event.tag_message is not None or event.merge_request else event.ref
        variables, made = repository.epilogue_variables(self._revision, branch=branch), {_PLAIN: self._tree}
        has_lfs = lfs.uses_lfs(self.project)

        def served_by(each: Checkout) -> Checkout:
            skips_lfs = each.skips_lfs or not (has_lfs or each.submodules)
            return each._replace(
                depth=deepest if each.submodules or each.depth in deeper else None, skips_lfs=skips_lfs
            )

        for each in set(map(served_by, wanted)) - made.keys():
            made[each] = self._clone(self.facts.commit_id, each, variables)[1]
        return {each: made[served_by(each)] for each in wanted}

    def _clone(
        self, version: str | None, checkout: Checkout | None, variables: Mapping[str, str]
    ) -> tuple[ArchivedFiles, Tree | None]:
        """Without `checkout`, only git's answers are kept."""
        [result] = run_clones(self._hosts, [lambda host: self._request(host, version, checkout, variables)])
        if result["failed"]:
            raise SourceFailed(result)
        made = {name.partition(".")[2]: Tree(name, last) for name, last in result["archives"].items()}
        return ArchivedFiles(os.path.join(self._store, made["answers"].name)), made.get("checkout")

    def _request(
        self, host: Host, version: str | None, checkout: Checkout | None, variables: Mapping[str, str]
    ) -> JobRequest:
        wanted = checkout or _PLAIN
        depth, submodules = wanted.depth, wanted.submodules
        git = {**(git_option(self._settings, host.settings) or {}), "version": version, "recursive": submodules}
        goes_further, allowed = submodules or not wanted.skips_lfs, host.settings.options.get("allow", [])
        further = [*map(str, own_hosts(str(self._settings.url))), *allowed] if goes_further else None
        options = clone_options(host.settings, git=git if depth is None else {**git, "depth": depth}, allow=further)
        request_id, answers = new_id(), repository.ANSWERS
        outputs = [Output(f"{request_id}.answers", [answers], is_checkout=True)]
        if checkout:
            outputs.append(Output(f"{request_id}.checkout", ["."], [f"{answers}/**"], is_checkout=True))
        epilogue = repository.EPILOGUE + ("" if wanted.skips_lfs else lfs.FETCH)
        script = ScriptParts("", epilogue, {**variables, **_submodule_variables(wanted)}, obeys_allow=goes_further)
        return JobRequest(request_id, options, outputs=outputs, clone_script=script)


def _submodule_variables(checkout: Checkout) -> dict[str, str]:
    return {
        "SKIPS_NESTED": "" if checkout.nested_submodules else "yes",
        "SUBMODULE_PATHS": " ".join(checkout.submodule_paths),
        "SUBMODULE_DEPTH": "" if checkout.submodule_depth is None else str(checkout.submodule_depth),
    }


def default_branch_of(settings: Settings) -> str | None:
    given = settings.variables.get("CI_DEFAULT_BRANCH")
    return given.value if given else None


def submodules_could_use_credentials(url: str, host: HostSettings) -> bool:
    """Whether a clone on this host has a login, and the operator has not allowed submodules."""
    return has_login(url, host) and not read_boolean("options.git.recursive", git_options(host).get("recursive", False))


def git_option(settings: Settings, host: HostSettings) -> dict[str, Any] | None:
    """Return sandbox_run's option `git` for the pipeline's repository, or None if the source is a directory."""
    return {**git_options(host), "repo": settings.url, "version": settings.revision.version} if settings.url else None
