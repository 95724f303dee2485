# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options `artifacts` and `dest`."""

from __future__ import annotations

from ansible.module_utils.parsing.convert_bool import boolean

from .._ansible.common_options import Params, Spec
from .._ansible.link import Link
from .._ansible.scalars import require_nonempty
from .._errors import BadInput
from .._files.destination import Destination, LocalDestination
from .._files.options import read_fetch_limits
from .._link.files import ControllerDestination
from .._resources.workspace import REPO, absolute, is_under, parts_below
from .._text.display import quoted
from .collect import Artifact

MOST_ARTIFACTS = 200
ARTIFACTS: Spec = {"artifacts": {"type": "list", "elements": "raw", "default": []}, "dest": {"type": "path"}}


def read_destination(params: Params, link: Link, src: str | None = None) -> Destination:
    path, limits = require_nonempty("dest", params["dest"]), read_fetch_limits(params)
    return ControllerDestination(link.files) if link.files else LocalDestination(path, limits, src)


def read_artifacts(params: Params) -> list[Artifact]:
    given = params["artifacts"] or []
    if len(given) > MOST_ARTIFACTS:
        raise BadInput(f"artifacts has more than {MOST_ARTIFACTS} entries. Name a directory or a pattern instead.")
    if given and params["dest"] is None:
        raise BadInput("artifacts needs dest, the directory that they are fetched to.")
    return [_artifact(each) for each in given]


def _artifact(given: object) -> Artifact:
    entry = given if isinstance(given, dict) else {"path": given}
    if not entry.keys() <= {"path", "optional"}:
        raise BadInput("Each entry of artifacts must be a path, or a mapping with the keys path and optional.")
    path = absolute(require_nonempty("The path of an artifact", entry.get("path")))
    if not is_under(path, REPO):
        raise BadInput(f"The artifact {quoted(entry['path'])} is not under {REPO}.")
    try:
        return Artifact(tuple(parts_below(path, REPO)), boolean(entry.get("optional", False)))
    except TypeError as error:
        raise BadInput(f"optional of the artifact {quoted(entry['path'])} must be true or false.") from error
