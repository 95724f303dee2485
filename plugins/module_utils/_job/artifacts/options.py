# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options `artifacts` and `dest`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ansible.module_utils.common.validation import check_type_path
from ansible.module_utils.parsing.convert_bool import boolean

from ..._base.errors import BadInput
from ..._base.files.options import listed_sources, read_fetch_limits
from ..._base.files.patterns import Parts, Rule, alternatives, split_negation
from ..._base.scalars import Params, Spec, require_nonempty
from ..._base.text.display import quoted
from ..._base.workspace import REPO, absolute, is_under, parts_below

if TYPE_CHECKING:
    from ..._base.files.destination import Destination
    from ..._core.link.server import LinkServer

MOST_ARTIFACTS = 200
_MOST_PATTERNS = 1000
ARTIFACTS: Spec = {"artifacts": {"type": "list", "elements": "raw", "default": []}, "dest": {"type": "path"}}


class Artifact(NamedTuple):
    rule: Rule  # Its paths and patterns are below REPO. The last is as the user wrote it.
    optional: bool


def wanted_patterns(artifacts: Sequence[Artifact]) -> list[Parts]:
    return list(dict.fromkeys(parts for each in artifacts if not each.rule.is_negated for parts in each.rule.patterns))


def read_destination(params: Params, link: LinkServer | None, src: str | None = None) -> Destination:
    path, limits = require_nonempty("dest", params["dest"]), read_fetch_limits(params)
    if link:
        from ..._core.link.files import ControllerDestination

        return ControllerDestination(link)
    from ..._base.files.destination import LocalDestination

    return LocalDestination(path, limits, src)


def read_job_destination(params: Params, link: LinkServer | None, task: str | None) -> Destination | None:
    """`task` is what the action plugin has told of the task. Without artifacts, dest may still hold an earlier run."""
    if not (params["artifacts"] or params["dest"]):
        return None
    if link:
        return read_destination(params, link)
    from ..._base.files.destination import LocalDestination
    from ..._base.files.job_id import job_id

    job = job_id(params, f"{os.uname().nodename} {params['docker_host']}", task)
    sources = [check_type_path(str(each)) for each in listed_sources(params["src"])]
    return LocalDestination(require_nonempty("dest", params["dest"]), read_fetch_limits(params), None, job, sources)


def read_artifacts(params: Params) -> list[Artifact]:
    given = params["artifacts"] or []
    if len(given) > MOST_ARTIFACTS:
        raise BadInput(f"artifacts has more than {MOST_ARTIFACTS} entries. Name a directory or a pattern instead.")
    if given and params["dest"] is None:
        raise BadInput("artifacts needs dest, the directory that they are fetched to.")
    entries = [each if isinstance(each, dict) else {"path": each} for each in given]
    if not all(each.keys() <= {"path", "optional"} for each in entries):
        raise BadInput("Each entry of artifacts must be a path, or a mapping with the keys path and optional.")
    texts = split_negation([require_nonempty("The path of an artifact", each.get("path")) for each in entries])
    artifacts = [_artifact(*text, entry.get("optional", False)) for text, entry in zip(texts, entries)]
    if sum(len(each.rule.patterns) for each in artifacts) > _MOST_PATTERNS:
        raise BadInput(f"With their braces expanded, artifacts has more than {_MOST_PATTERNS} patterns.")
    return artifacts


def _artifact(text: str, is_negated: bool, optional: object) -> Artifact:
    paths = [absolute(each) for each in alternatives(require_nonempty("The path of an artifact", text))]
    if not all(is_under(path, REPO) for path in paths):
        raise BadInput(f"The artifact {quoted(text)} is not under {REPO}.")
    try:
        return Artifact(Rule(tuple(tuple(parts_below(path, REPO)) for path in paths), is_negated), boolean(optional))
    except TypeError as error:
        raise BadInput(f"optional of the artifact {quoted(text)} must be true or false.") from error
