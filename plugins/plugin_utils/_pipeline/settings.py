# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The variables of the role sandbox_pipeline, checked before anything is cloned or run."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from ansible.module_utils.common.validation import check_type_dict
from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils._base.errors import BadInput
from ...module_utils._base.text.display import quoted
from .._gitlab.pipeline import SecretName
from .._gitlab.project import read_file
from .._gitlab.translate import DEFAULT_FILE
from .._gitlab.values import items, number, text, texts
from .._gitlab.variables import Variables, read_variables
from .._source.facts import HEADS, Revision, remote_of, split_revision
from .locations import is_url
from .paths import read_paths

_MOST_SLOTS = 1000
_SET_BY_THE_ROLE = ("name", "src", "steps", "artifacts", "dest", "log_path", "files_on")
_DEFAULT_ENGINE = "unix:///var/run/docker.sock"
_ALIAS_OF_ENGINE = "docker_url"


class Secret(NamedTuple):
    about: SecretName
    value: str


class Settings(NamedTuple):
    """What holds for the whole run."""

    url: str | None  # It may hold a password.
    src: str | None
    revision: Revision
    file: str
    config: bytes | None  # The content of the operator's own file. `file` is then only its name.
    dest: str
    wanted: list[str]
    skipped: list[str]
    variables: Variables
    images: list[str] | None
    registry: str | None
    includes: dict[str, str]  # A URL, or an absolute path on the controller, for each name.
    secrets: list[Secret]
    is_trusted: bool
    accepts_host_root: bool
    is_retry: bool

    @property
    def source(self) -> str:
        """The repository as HOST/PATH, or the directory."""
        return self.src or remote_of(str(self.url)) or "invalid"


class HostSettings(NamedTuple):
    """What may differ by host. A job's options are its own over `defaults`, with `options` over both."""

    defaults: dict[str, Any]  # The play's module_defaults for sandbox_run.
    options: dict[str, Any]
    slots: int | None
    tags: frozenset[str]
    learnt_allow: list[str]  # The entries of sandbox_pipeline_allow. `options` has them too.

    @property
    def merged(self) -> dict[str, Any]:
        return {**self.defaults, **self.options}

    @property
    def has_docker(self) -> bool:
        """Whether the operator lets jobs on this host have an engine of their own."""
        return read_boolean("options.docker", self.merged.get("docker") or False)


def refuse_unknown(variable_names: Sequence[str], known: Collection[str]) -> None:
    for name in variable_names:
        if (short := name.removeprefix("sandbox_pipeline_")) not in (*known, "result"):
            hint = [f"Is it sandbox_pipeline_{each}?" for each in get_close_matches(short, known, 1)]
            raise BadInput(" ".join([f"Unknown variable {name}.", *hint]))


def read_settings(given: Mapping[str, Any]) -> Settings:
    """`given` has the role's variables without their prefix."""
    if bool(given["repo"]) == bool(given["src"]):
        raise BadInput("Set either sandbox_pipeline_repo to a git URL, or sandbox_pipeline_src to a directory.")
    if given["src"] and (given["version"] or "://" in str(given["src"])):
        raise BadInput("sandbox_pipeline_src is a directory. A URL and a version need sandbox_pipeline_repo.")
    url = str(given["repo"] or "").strip()
    if url.startswith((".", "/", "~", "file:")):
        raise BadInput("sandbox_pipeline_repo is a git URL. For a directory, use sandbox_pipeline_src.")
    # A variable that the shell has not set arrives empty. The default would then judge other code, or by other rules.
    for name in ("file", "config", *(["version"] if url else [])):
        if given[name] is not None and not str(given[name]).strip():
            raise BadInput(f"sandbox_pipeline_{name} is empty. For its default, leave it out.")
    src, dest = read_paths(given)
    config = given["config"] and os.path.abspath(os.path.expanduser(str(given["config"])))
    return Settings(
        url=url or None,
        src=src,
        revision=_revision(given),
        file=os.path.basename(config) if config else str(given["file"] or DEFAULT_FILE),
        config=read_file(config, f"sandbox_pipeline_config {quoted(config)}") if config else None,
        dest=dest,
        wanted=texts("sandbox_pipeline_jobs", given["jobs"] or None),
        skipped=texts("sandbox_pipeline_skip", given["skip"] or None),
        variables=read_variables(dictionary("variables", given["variables"])),
        images=None if given["images"] is None else _words("images", given["images"]),
        registry=_registry(given["registry"]),
        includes={
            str(name).strip(): _place(name, each) for name, each in dictionary("includes", given["includes"]).items()
        },
        secrets=[_secret(place, each) for place, each in enumerate(items(given["secrets"] or None), 1)],
        is_trusted=read_boolean("trusted", given["trusted"]),
        accepts_host_root=read_boolean("host_root", given["host_root"]),
        is_retry=read_boolean("retry", given["retry"]),
    )


def read_host_settings(given: Mapping[str, Any]) -> HostSettings:
    """`given` has the host's own variables, its `module_defaults`, and the addresses that may stand for its engine."""
    options = dictionary("options", given["options"])
    for name in (each for each in _SET_BY_THE_ROLE if each in options):
        raise BadInput(f"sandbox_pipeline_options cannot have {name}, which differs for each job.")
    ignored = (*_SET_BY_THE_ROLE, "extra_options", "live", "max_output", "image", "timeout", "env", "exclude")
    defaults = {name: value for name, value in given["module_defaults"].items() if name not in ignored}
    # The usual socket, where sandbox_host reports that, does not override module_defaults.
    reported = given["reported_docker_host"] if given["reported_docker_host"] != _DEFAULT_ENGINE else None
    if (engine := given["docker_host"] or reported) and not options.keys() & {"docker_host", _ALIAS_OF_ENGINE}:
        options["docker_host"] = engine
    learnt = _words("allow", given["allow"])
    allowed = [*_words("options.allow", options.pop("allow", defaults.get("allow"))), *learnt]
    defaults.pop("allow", None)
    if allowed:
        options["allow"] = list(dict.fromkeys(allowed))
    slots = given["slots"]
    return HostSettings(
        defaults=defaults,
        options=options,
        slots=None if slots in (None, "") else number("sandbox_pipeline_slots", slots, 1, _MOST_SLOTS),
        tags=frozenset(
            tag.strip() for each in texts("sandbox_pipeline_tags", given["tags"]) for tag in each.split(",")
        ),
        learnt_allow=learnt,
    )


def dictionary(name: str, given: object) -> dict[str, Any]:
    try:
        return dict(check_type_dict(given or {}))
    except TypeError:
        raise BadInput(
            f"sandbox_pipeline_{name} must be a dictionary. "
            f"After -e, write '{{sandbox_pipeline_{name.partition('.')[0]}: {{key: value}}}}', with no =."
        ) from None


def read_boolean(name: str, given: object) -> bool:
    try:
        return bool(boolean(given))
    except TypeError:
        raise BadInput(f"sandbox_pipeline_{name} must be true or false.") from None


def _registry(given: object) -> str | None:
    registry = re.sub("^https://|/+$", "", str(given or "").strip())
    if registry and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]{1,5})?", registry):
        raise BadInput("sandbox_pipeline_registry must look like registry.example.org or git.example.org:5050.")
    return registry.lower() or None


def _place(name: str, given: object) -> str:
    """Return a value of sandbox_pipeline_includes. No message here quotes a URL, which may have a password."""
    place = text(f"{quoted(name)} in sandbox_pipeline_includes", given).strip()
    if is_url(place):
        if not re.match(r"(?i)(https?|ssh)://|[^/]*$|[^/]*:[^/]", place):
            raise BadInput(f"{quoted(name)} in sandbox_pipeline_includes needs an https, http or ssh URL, or a path.")
        return place
    path = os.path.abspath(os.path.expanduser(place))
    if not (place and (os.path.isfile(path) if path.endswith((".yml", ".yaml")) else os.path.isdir(path))):
        raise BadInput(f"sandbox_pipeline_includes names {quoted(place)}, which is no directory or YAML file.")
    return path


def _revision(given: Mapping[str, Any]) -> Revision:
    names: dict[str, str | None] = {}
    for name in Revision._fields:
        if isinstance(given[name], float):
            raise BadInput(f"sandbox_pipeline_{name} was read as the number {given[name]}. Quote it.")
        names[name] = None if given[name] is None else text(f"sandbox_pipeline_{name}", given[name]).strip() or None
    for name in ("ref", "target"):
        if not (value := names[name]):
            continue
        if given["repo"] and not names["version"]:
            raise BadInput(f"sandbox_pipeline_{name} does not choose the code to run. Set sandbox_pipeline_version.")
        if split_revision(value) != (value, "") or Revision(value).request_number:
            raise BadInput(f"sandbox_pipeline_{name} must be the name of a branch or a tag, not {quoted(value)}.")
    before = (names["before"] or "").lower()
    if before and not re.fullmatch("[0-9a-f]{7,64}", before):
        raise BadInput(f"sandbox_pipeline_before must be the id of a commit, not {quoted(before)}.")
    target = names["target"] and names["target"].removeprefix(HEADS)
    revision = Revision(names["version"], names["ref"], target)
    # A forge sends zeros for a new branch.
    return revision._replace(before=before) if before.strip("0") and not revision.is_merge_request else revision


def _secret(place: int, given: object) -> Secret:
    """No message here quotes what was given."""
    where = f"Entry {place} of sandbox_pipeline_secrets"
    if not (isinstance(given, dict) and {"name", "value"} <= given.keys() <= {"name", "value", "jobs", "file"}):
        raise BadInput(f"{where} must have name and value, and may have jobs and file.")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,254}", str(given["name"])):
        raise BadInput(f"{where} needs a name of letters, digits and underscores.")
    value = given["value"]
    if isinstance(value, bool) or not isinstance(value, (str, int)) or "\0" in str(value):
        raise BadInput(f"{where} needs text as its value. Quote it.")
    jobs = tuple(texts(f"jobs of {given['name']}", given.get("jobs", "*")))
    return Secret(SecretName(given["name"], jobs, read_boolean("secrets.file", given.get("file", False))), str(value))


def _words(name: str, given: object) -> list[str]:
    return [word for each in texts(f"sandbox_pipeline_{name}", given) for word in each.replace(",", " ").split()]
