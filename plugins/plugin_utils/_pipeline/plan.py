# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes the plan of one run: the event, its jobs, and which of those are settled before anything runs."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...module_utils._base.errors import BadInput
from ...module_utils._base.text.display import one_line, quoted
from ...module_utils._base.units import format_timestamp, parse_duration
from ...module_utils._sandbox.network.proxy_spec import parse_allow_entry
from .._gitlab.event import Event
from .._gitlab.limits import SECONDS_IN_ALL, time_limit
from .._gitlab.origins import Library
from .._gitlab.pipeline import Checkout, Job, Pipeline, matches_any
from .._gitlab.policy import Policy
from .._gitlab.translate import translate
from .._gitlab.variables import literal, read_variables
from .._source.facts import TAGS, Revision, make_event
from .record import SKIPPED, JobRecord
from .secrets import secret_names
from .settings import HostSettings, Settings
from .sources import Source, submodules_could_use_credentials
from .tags import HostProfile, tag_objection

_MOST_SUBMODULE_CHOICES = 10
_REGISTRY_PORTS = (443, 4567, 5000, 5005, 5050)  # Those that GitLab's manuals have used.
_MOST_TRANSLATIONS = 4  # An include's rule can ask for a diff, and so can the file that it then brings.
_SUBMODULES = (
    "It asks for submodules, with which it could fetch all that your login may read. "
    "To allow that, put git: {recursive: true} in sandbox_pipeline_options."
)


class Plan(NamedTuple):
    event: Event
    pipeline: Pipeline
    named: set[str]  # The jobs that the operator has asked for by name.
    settled: dict[str, JobRecord]  # The jobs that will not run, whatever becomes of the others.
    waived: set[str]  # Those of them that the operator accepts as not run.
    warnings: list[str]


def revision_of(settings: Settings) -> Revision:
    """Return the operator's revision. GitLab's own variables, if they are set, tell the ref too."""
    given = {name: each.value for name, each in settings.variables.items()}
    tag = TAGS + given["CI_COMMIT_TAG"] if given.get("CI_COMMIT_TAG") else None
    ref = settings.revision.ref or tag or given.get("CI_COMMIT_BRANCH") or given.get("CI_COMMIT_REF_NAME")
    return settings.revision._replace(ref=ref)


def make_plan(
    settings: Settings,
    source: Source,
    library: Library,
    hosts: Sequence[HostSettings],
    profiles: Collection[HostProfile],
    run_id: str,
) -> Plan:
    """The options `image`, `timeout` and `env` are read from the first host. `run_id` is the run's start time."""
    options, secrets = hosts[0].options, secret_names(hosts, settings)
    policy = Policy(
        project=settings.source,
        default_image=options.get("image") and str(options["image"]),
        images=settings.images,
        longest_timeout=parse_duration("timeout", options.get("timeout") or "1h"),
        registries=_registries(settings, source, hosts),
        has_builds_dir=True,
        has_docker=any(each.has_docker for each in hosts),
        has_own_registry=not settings.is_trusted,
    )
    own_env = {name: each.value for name, each in read_variables(options.get("env")).items()}
    variables, given_out = {**settings.variables, **literal(own_env)}, secrets if settings.is_trusted else []
    event = make_event(source.facts, revision_of(settings))._replace(
        is_protected=settings.is_trusted,
        registry=settings.registry,
        pipeline_id=run_id,
        created_at=format_timestamp(int(run_id)),
    )
    with time_limit(SECONDS_IN_ALL, f"Reading the pipeline takes more than {SECONDS_IN_ALL} s."):
        for rounds_left in reversed(range(_MOST_TRANSLATIONS)):
            pipeline = translate(
                source.project, settings.file, event, variables, policy, given_out, settings.config, library
            )
            if not (pipeline.wanted_diffs and rounds_left and event.commit):
                break
            event = event._replace(changes_since={**event.changes_since, **source.changes_since(pipeline.wanted_diffs)})
    is_guarded = not settings.is_trusted and any(
        submodules_could_use_credentials(settings.url or "", each) for each in hosts
    )
    jobs = [_as_the_hosts_allow(job, profiles, is_guarded and bool(settings.url)) for job in pipeline.jobs]
    jobs = _with_few_clones(jobs) if settings.url else jobs
    pipeline = pipeline._replace(jobs=jobs)
    named, warnings = _named(pipeline, settings.wanted), []
    if secrets and not settings.is_trusted:
        withheld = ", ".join(dict.fromkeys(each.name for each in secrets))
        warnings.append(f"The pipeline is not trusted, so these secrets are held back: {withheld}.")
    if event.merge_request and settings.config is None and settings.file in (event.changes or ()):
        warnings.append(
            f"The request changes {quoted(settings.file)}, which judges it. sandbox_pipeline_config rules that out."
        )
    skipped = _split(settings.skipped, jobs)
    names = [*(name for job in jobs for name in _names_of(job)), *(each.name for each in pipeline.left_out)]
    for pattern in (each for each in skipped if not matches_any(names, [each])):
        warnings.append(f"{quoted(pattern)} in sandbox_pipeline_skip matches no job or include.")
    waived = _waived(jobs, named, skipped)
    return Plan(event, pipeline, named, waived, set(waived), warnings)


def _registries(settings: Settings, source: Source, hosts: Sequence[HostSettings]) -> list[str]:
    """Return the repository's own registries, and the hosts in `allow`.

    The engine pulls past the proxy, which would keep `*` to public addresses. So that entry does not count.
    """
    server = re.sub(r"(:\d+)?/.*", "", source.facts.remote or "")
    own = [server, f"registry.{server}", *(f"{server}:{port}" for port in _REGISTRY_PORTS)]
    own += [f"registry.{server.partition('.')[2]}"] if server.count(".") > 1 else []
    own = own if re.fullmatch(r"[\w.-]+", server) else []
    given = settings.variables.get("CI_REGISTRY")
    own += filter(None, [settings.registry, given and given.value])
    entries = (parse_allow_entry(entry) for host in hosts for entry in host.options.get("allow", []))
    return own + [str(each).removesuffix(":443") for each in entries if each.host != "*"]


def _as_the_hosts_allow(job: Job, profiles: Collection[HostProfile], refuses_submodules: bool) -> Job:
    submodules = _SUBMODULES if refuses_submodules and job.checkout and job.checkout.submodules else None
    return job._replace(unsupported_reason=tag_objection(job, profiles) or job.unsupported_reason or submodules)


def _with_few_clones(jobs: Sequence[Job]) -> list[Job]:
    """Each choice of submodules takes a clone of its own, which stays on the controller until the run ends."""
    choices: set[Checkout] = set()
    limited = []
    for job in jobs:
        if job.checkout and job.checkout.submodules and not job.unsupported_reason:
            choice = job.checkout._replace(depth=None)
            if choice in choices or len(choices) < _MOST_SUBMODULE_CHOICES:
                choices.add(choice)
            else:
                reason = f"The jobs choose their submodules in more than {_MOST_SUBMODULE_CHOICES} ways."
                job = job._replace(unsupported_reason=reason)
        limited.append(job)
    return limited


def _split(given: Sequence[str], jobs: Sequence[Job]) -> list[str]:
    """A text that names no job is a list with commas, as from -e. Those in a matrix's brackets do not count."""
    names = {name for job in jobs for name in (job.name, job.family)}
    return [word.strip() for each in given for word in ([each] if each in names or "[" in each else each.split(","))]


def _named(pipeline: Pipeline, given: Sequence[str]) -> set[str]:
    """A name stands for all jobs of a `parallel`."""
    names: dict[str, list[str]] = {}
    for job in pipeline.jobs:
        for name in {job.name, job.family}:
            names.setdefault(name, []).append(job.name)
    words, left_out = _split(given, pipeline.jobs), dict(pipeline.left_out)
    for word in (each for each in words if each not in names):
        why = (
            f"which is left out: {left_out[word]}"
            if word in left_out
            else f"but this pipeline has {one_line(', '.join(map(quoted, names)))}."
        )
        is_cut = any(name.startswith(f"{word} ") for name in names)
        hint = " After -e, a space ends the value: write \"sandbox_pipeline_jobs='a b'\"." if is_cut else ""
        raise BadInput(f"sandbox_pipeline_jobs names {quoted(word)}, {why}{hint}")
    return {name for word in words for name in names[word]}


def _names_of(job: Job) -> list[str]:
    return list(filter(None, [job.name, job.family, job.missing_include]))


def _waived(jobs: Sequence[Job], named: Collection[str], skipped: Sequence[str]) -> dict[str, JobRecord]:
    """An include that could not be read might change any job, so naming jobs does not leave it out."""
    wanted = {job.name for job in jobs if not named or job.name in named or job.missing_include}
    for job in (each for each in reversed(jobs) if each.name in wanted):
        wanted.update(job.needs)
    records = {}
    for job in jobs:
        if matches_any(_names_of(job), skipped):
            records[job.name] = JobRecord(SKIPPED, "It is in sandbox_pipeline_skip.", is_waived=True)
        elif job.name not in wanted:
            records[job.name] = JobRecord(SKIPPED, "It is not among sandbox_pipeline_jobs.", is_waived=True)
    return records
