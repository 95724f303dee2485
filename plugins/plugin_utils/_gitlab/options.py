# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Translates one job into plain options of sandbox_run, and what its runner needs to know beside them."""

from __future__ import annotations

import hashlib
import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._base.errors import BadInput
from ...module_utils._base.files.patterns import alternatives
from ...module_utils._base.text.display import quoted
from ...module_utils._base.workspace import REPO, is_under
from ...module_utils._sandbox.docker.settings import HOST_NAME
from ...module_utils._sandbox.images.names import parse_image_name
from . import docker
from .jobs import ConfiguredJob
from .limits import MOST_SERVICES, BrokenFile, Unsupported
from .pipeline import ALWAYS, ON_FAILURE, ON_SUCCESS, Artifacts, Cache, Checkout, Files, Job, Retry
from .policy import OFFICIAL, PUBLIC, TRUSTED, UNTRUSTED, Policy, is_image_name
from .predefined import of_launch
from .project import Project
from .project_dir import BUILDS, as_project_dir, usual_project_dir
from .shell import FALSE, TRUE, script_lines, steps
from .values import choice, flag, items, mapping, number, reading, text, texts
from .variables import Variables, expand, expanded, literal, read_variables, slug, used_names

_MOST_CACHES, _MOST_CACHE_PATHS, _MOST_PATHS, _MOST_TAGS = 4, 200, 1000, 50
_DEPENDENCY_PROXY = re.compile(r"^\S{1,500}/dependency_proxy/containers/")  # It only caches Docker Hub.
_LONGEST_KEY, _MOST_KEY_FILES = 200, 20
_LONGEST_SUBMODULE_PATHS = 10_000
_REGISTRY = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}(:[0-9]{1,5})?")
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*(mo|[smhdwy]|)[a-z]*(?:[\s,]|and\b)*")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "mo": 2592000, "y": 31536000}
# GitLab's reasons for a retry, as values of failure_kind.
_REASONS = {
    "script_failure": ["step", "limit"],
    "job_execution_timeout": ["timeout"],
    "stuck_or_timeout_failure": ["timeout"],
    "runner_system_failure": ["infrastructure", "service"],
    "unknown_failure": ["infrastructure", "source", "artifact"],
    "always": ["step", "limit", "timeout", "service", "source", "artifact", "infrastructure"],
}


class JobTranslation:
    """`number` counts the pipeline's jobs. With `awaits_dotenv`, an image that may yet change is not judged."""

    def __init__(
        self, job: ConfiguredJob, number: int, dotenv: Variables, awaits_dotenv: bool, project: Project, policy: Policy
    ) -> None:
        predefined, given = job.context.predefined.for_scripts, job.context.given
        self._variables = predefined | of_launch(number, predefined)
        self._project_dir = usual_project_dir(predefined["CI_PROJECT_PATH"].value) if policy.has_builds_dir else None
        if self._project_dir:
            self._variables |= literal({"CI_BUILDS_DIR": BUILDS, "CI_PROJECT_DIR": self._project_dir})
        for layer in (*job.layers, dotenv, job.secrets, given):
            self._variables |= layer
        self._job = job
        self._definition = job.definition
        self._values = expanded(self._variables)
        if self._project_dir and (clone_path := self._values.get("GIT_CLONE_PATH")):
            self._project_dir = as_project_dir(clone_path)
            self._variables |= literal({"GIT_CLONE_PATH": clone_path, "CI_PROJECT_DIR": self._project_dir or BUILDS})
            self._values = expanded(self._variables)
        environment = self._values.get("CI_ENVIRONMENT_NAME", "")
        if self._is_placeholder("CI_ENVIRONMENT_SLUG") and "\0" not in environment:
            self._variables |= literal({"CI_ENVIRONMENT_SLUG": slug(environment)[:24].strip("-")})
            self._values = expanded(self._variables)
        self._secrets = [name for name in job.secrets if name not in given]
        self._env = {name: value for name, value in self._values.items() if name not in self._secrets}
        self._may_wait = awaits_dotenv
        self._waits = False
        self._standings: dict[str, str] = {}  # What each of its images is allowed as.
        self._refused_unless_pushed: dict[str, str] = {}
        registry = given.get("CI_REGISTRY", predefined["CI_REGISTRY"]).value.lower()
        has_stand_in = policy.has_docker and policy.has_own_registry and _REGISTRY.fullmatch(registry)
        self._registry, self._own_registry = registry, registry if has_stand_in else None
        self._project = project
        self._policy = policy

    def completed(self, job: Job) -> Job:
        """Return the job with all that its definition says, or with the reason why it cannot run here."""
        try:
            job = job._replace(checkout=self._checkout(), retry=self._retry())
            job = job._replace(artifacts=self._artifacts(), tags=self._tags())
            return job if job.unsupported_reason else self._runnable(job)
        except Unsupported as reason:
            return job._replace(unsupported_reason=job.unsupported_reason or str(reason))

    def _is_placeholder(self, name: str) -> bool:
        return name in self._variables and bool(self._variables[name].doubts) and name not in self._job.secrets

    def _runnable(self, job: Job) -> Job:
        self._check_git_variables()
        if self._policy.has_builds_dir and not self._project_dir:
            raise Unsupported(f"GIT_CLONE_PATH must be a path in {BUILDS}, with no colon, comma or secret.")
        with reading(self._definition, "timeout") as given:
            asked = _seconds(text("timeout", given)) if given else self._policy.longest_timeout
        timeout = min(asked, self._policy.longest_timeout)
        caches = self._caches()
        with reading(self._definition, "resource_group") as given:
            group = None if given is None else self._expanded("resource_group", given)[:255]
        with reading(self._definition, "image") as given:
            image = mapping("image", given, "name")
            name = self._image(image, image.get("name") or self._policy.default_image)
            user = mapping("docker", image.get("docker")).get("user")
            entrypoint = texts("entrypoint", image.get("entrypoint"))
        docker_names, needs_docker = self._docker_use(name)
        if docker_names:
            self._env = docker.with_inner_engine(self._env, self._values.get("DOCKER_HOST", ""), docker_names)
        script = steps(self._definition, self._values, timeout, entrypoint)
        about = {"CI_JOB_IMAGE": name, "CI_JOB_TAGS": json.dumps(job.tags), "CI_JOB_TIMEOUT": str(int(timeout))}
        options = {
            "image": name,
            "read_only": False,
            **({} if user is None else {"user": self._expanded("user", user)}),
            "timeout": timeout,
            "env": about | self._env,
            "services": self._services(docker_names),
            "steps": script,
        }
        return job._replace(
            options=options | ({"trust_image": False} if {PUBLIC, UNTRUSTED} & {*self._standings.values()} else {}),
            official_images=[image for image, standing in self._standings.items() if standing == OFFICIAL],
            public_images=[image for image, standing in self._standings.items() if standing == PUBLIC],
            runs_entrypoint=not entrypoint,
            asked_timeout=asked if asked > timeout else None,
            secrets=self._secrets,
            caches=caches,
            project_dir=self._project_dir,
            resource_group=group,
            awaits_dotenv=self._waits,
            docker_names=docker_names,
            needs_docker=needs_docker,
            own_registry=self._own_registry,
            refused_unless_pushed=self._refused_unless_pushed,
            replaceable_images=self._replaceable_images(),
        )

    def _replaceable_images(self) -> dict[str, bool]:
        """A public image is left out, as every job asks its registry for it."""
        allowed = (image for image, standing in self._standings.items() if standing in (TRUSTED, UNTRUSTED))
        tagged = (each for each in allowed if "/" in each and "@" not in each and each != self._policy.default_image)
        registries = {each: parse_image_name(each).registry for each in tagged}
        elsewhere = ("localhost", self._own_registry)
        return {each: registry == self._registry for each, registry in registries.items() if registry not in elsewhere}

    def _docker_use(self, image: str) -> tuple[list[str], bool]:
        """Return the host names of the job's engine if it gets one, and whether it cannot do without."""
        engines = [(name, each) for name, each in self._listed_services() if docker.is_docker_image(name)]
        images = [*filter(docker.is_docker_image, [image]), *(name for name, _ in engines)]
        before, script, after = (script_lines(self._definition, f"{when}script") for when in ("before_", "", "after_"))
        is_needed = bool(images) or docker.surely_runs_docker(before + script)
        if is_needed and not self._policy.has_docker:
            why = f"needs Docker ({quoted(images[0])})" if images else "runs docker"
            raise Unsupported(f"It {why}. {docker.HOW_TO_ALLOW}")
        if not (is_needed or (self._policy.has_docker and docker.may_run_docker(before + script + after))):
            return [], False
        aliases = (alias for each in engines for alias in self._host_names(*each))
        return list(dict.fromkeys([HOST_NAME, *aliases])), is_needed

    def _checkout(self) -> Checkout | None:
        if self._values.get("GIT_STRATEGY") in ("none", "empty"):
            return None
        depth, strategy = self._depth("GIT_DEPTH"), self._values.get("GIT_SUBMODULE_STRATEGY")
        skips_lfs = self._values.get("GIT_LFS_SKIP_SMUDGE") in TRUE
        if strategy not in ("normal", "recursive"):
            return Checkout(depth, skips_lfs=skips_lfs)
        paths = tuple(self._values.get("GIT_SUBMODULE_PATHS", "").split())
        return Checkout(depth, True, strategy == "recursive", paths, self._depth("GIT_SUBMODULE_DEPTH"), skips_lfs)

    def _depth(self, variable: str) -> int | None:
        given = self._values.get(variable, "")
        return int(given) if re.fullmatch("[0-9]{1,9}", given) else None

    def _check_git_variables(self) -> None:
        """Refuse those with which GitLab Runner would fail, or give the job other files than it gets here."""
        if not (checkout := self._checkout()):
            return
        if self._values.get("GIT_CHECKOUT") in FALSE:
            raise Unsupported("It turns GIT_CHECKOUT off, which is not supported.")
        if not checkout.submodules and self._values.get("GIT_SUBMODULE_STRATEGY", "") not in ("", "none"):
            raise Unsupported("GIT_SUBMODULE_STRATEGY must be none, normal or recursive.")
        paths = " ".join(checkout.submodule_paths)
        if "\0" in paths or len(paths) > _LONGEST_SUBMODULE_PATHS:
            raise Unsupported(f"GIT_SUBMODULE_PATHS has a secret, or over {_LONGEST_SUBMODULE_PATHS} characters.")
        if ":(exclude)" in checkout.submodule_paths:
            raise Unsupported("GIT_SUBMODULE_PATHS must have no space between :(exclude) and its path.")
        if checkout.submodules and "--remote" in self._values.get("GIT_SUBMODULE_UPDATE_FLAGS", ""):
            raise Unsupported("It has --remote in GIT_SUBMODULE_UPDATE_FLAGS, which is not supported.")

    def _retry(self) -> Retry:
        with reading(self._definition, "retry") as given:
            retry = mapping("retry", given, "max")
            codes = {number("An exit code", each, 0, 255) for each in items(retry.get("exit_codes"))}
            reasons = texts("when", retry.get("when")) or ([] if codes else ["always"])
            kinds = dict.fromkeys(kind for each in reasons for kind in _REASONS.get(each, []))
            return Retry(number("retry", retry.get("max") or 0, 0, 2), list(kinds), sorted(codes))

    def _tags(self) -> list[str]:
        with reading(self._definition, "tags") as given:
            if len(items(given)) > _MOST_TAGS:
                raise BrokenFile(f"A job can have at most {_MOST_TAGS} tags.")
            return [tag for each in items(given) if (tag := self._expanded("A tag", each).strip()[:255])]

    def _expanded(self, what: str, value: object) -> str:
        """Expand a text that is shown or stored, and so must not have a secret."""
        result = expand(text(what, value), self._values)
        if "\0" in result:
            name = result.split("\0")[1]
            raise Unsupported(f"{quoted(value)} uses the secret {name}, which only scripts and variables can.")
        return result

    def _image(self, section: Mapping[str, Any], given: object) -> str:
        if given is None:
            raise Unsupported("It names no image. Give one as image in sandbox_pipeline_options.")
        platform = self._expanded("platform", mapping("docker", section.get("docker")).get("platform") or "amd64")
        if platform not in ("amd64", "linux/amd64"):
            raise Unsupported(f"It asks for an image for the platform {quoted(platform)}, which is not supported.")
        written = text("An image's name", given)
        image, used = self._expanded("An image's name", written).strip(), used_names(written, self._variables)
        image = _DEPENDENCY_PROXY.sub("", image)
        try:
            self._standings[image] = self._policy.standing_of(image)
        except Unsupported as reason:
            if used and self._may_wait:
                self._waits = True
                return written
            unset = [f" The variable {name[:255]} is not set." for name in used if name not in self._variables]
            words = str(reason) + "".join(unset[:3])
            if not (is_image_name(image) and parse_image_name(image).registry == self._own_registry):
                raise Unsupported(words) from None
            self._refused_unless_pushed[image] = f"No job that it needs has pushed {quoted(image)}. {words}"
        return image

    def _listed_services(self) -> list[tuple[str, Mapping[str, Any]]]:
        """Return each service with the name of its image, which is not judged yet."""
        with reading(self._definition, "services") as given:
            if len(items(given)) > MOST_SERVICES:
                raise Unsupported(f"It has more than {MOST_SERVICES} services.")
            services = [mapping("A service", each, "name") for each in items(given)]
            names = (self._expanded("A service's name", each.get("name")).strip() for each in services)
            return [(_DEPENDENCY_PROXY.sub("", name), each) for name, each in zip(names, services)]

    def _host_names(self, image: str, service: Mapping[str, Any]) -> list[str]:
        bare = re.sub(r":\d+(?=/)|[:@].*", "", image)
        with reading(self._definition, "services"):
            aliases = self._expanded("alias", service.get("alias") or "").replace(",", " ").lower().split()
        names = dict.fromkeys([*aliases[:8], bare.replace("/", "-"), bare.replace("/", "__")])
        usable = (each for each in names if re.fullmatch(r"[a-z][a-z0-9_.-]{0,62}", each))
        return [each for each in usable if each not in ("localhost", "sandbox")]

    def _services(self, docker_names: Sequence[str]) -> list[dict[str, Any]]:
        """The engine inside takes the place of a service that is Docker."""
        services: list[dict[str, Any]] = []
        taken, listed = set(docker_names), self._listed_services()
        with reading(self._definition, "services"):
            for service in (each for name, each in listed if not docker.is_docker_image(name)):
                image = self._image(service, service["name"])
                usable = [each for each in self._host_names(image, service) if each not in taken]
                name, *more = usable or [f"service-{len(services) + 1}"]
                taken.update([name, *more])
                words = {key: texts(key, service[key]) for key in ("entrypoint", "command") if service.get(key)}
                env = self._env | expanded(read_variables(service.get("variables")), self._values)
                env.pop("PATH", None)  # The job's would hide the service's own programs.
                own = {"name": name, "aliases": more, "image": image, "env": env, **words}
                services.append({**own, "read_only": False, "allow_failure": True})
        return services

    def _paths(self, what: str, given: object) -> list[str]:
        """Return patterns that start with ./, so that a ! or ~ is part of a name. GitLab skips paths outside, too."""
        paths, written = [], [each for each in texts(what, given) if each.strip()]
        if len(written) > _MOST_PATHS:
            raise Unsupported(f"It has more than {_MOST_PATHS} entries in {what}.")
        for each in written:
            top = self._project_dir or REPO
            path = posixpath.normpath(posixpath.join(top, self._expanded(what, each).strip()))
            path = REPO + path.removeprefix(top) if is_under(path, top) else path
            try:
                spellings = alternatives(path)
            except BadInput as error:
                raise BrokenFile(str(error)) from None
            if all(is_under(posixpath.normpath(spelling), REPO) for spelling in spellings):
                paths.append(f".{path.removeprefix(REPO)}")
        return paths

    def _caches(self) -> list[Cache]:
        caches: dict[str, Cache] = {}
        with reading(self._definition, "cache") as given:
            if len(items(given)) > _MOST_CACHES:
                raise BrokenFile(f"A job can have at most {_MOST_CACHES} caches.")
            for cache in (self._cache(mapping("cache", each)) for each in items(given)):
                if same := caches.get(cache.key):
                    files = Files(
                        [*same.files.paths, *cache.files.paths], (), same.files.untracked or cache.files.untracked
                    )
                    restores, saves = same.restores or cache.restores, same.saves or cache.saves
                    cache = cache._replace(files=files, restores=restores, saves=saves)
                if len(cache.files.paths) > _MOST_CACHE_PATHS:
                    raise Unsupported(f"A cache has more than {_MOST_CACHE_PATHS} paths.")
                if cache.files.paths or cache.files.untracked:
                    caches[cache.key] = cache
        return list(caches.values())

    def _cache(self, cache: Mapping[str, Any]) -> Cache:
        named = ("./*" if each == "." else each for each in self._paths("paths", cache.get("paths")))
        policy = self._expanded("policy", cache.get("policy") or "")
        if policy not in ("", "pull", "push", "pull-push"):
            raise Unsupported(f"A cache's policy must be pull, push or pull-push, not {quoted(policy)}.")
        fallbacks = [*texts("fallback_keys", cache.get("fallback_keys"))[:5], "$CACHE_FALLBACK_KEY"]
        return Cache(
            self._stored_key(self._key(cache.get("key"))),
            Files([each for each in named if "/$" not in each], (), flag("untracked", cache.get("untracked"), False)),
            [self._stored_key(key) for each in fallbacks if (key := self._expanded("key", each))],
            restores=policy != "push",
            saves=policy != "pull",
            when=choice("when", cache.get("when"), ON_SUCCESS, ON_FAILURE, ALWAYS),
        )

    def _key(self, given: object) -> str:
        if not isinstance(given, dict):
            return (self._expanded("key", given) if given is not None else "") or "default"
        patterns = texts("files", given.get("files") or given.get("files_commits"))
        if len(patterns) > _MOST_KEY_FILES:
            raise BrokenFile(f"A cache's key can have at most {_MOST_KEY_FILES} entries in files.")
        files = [name for each in patterns for name in self._project.matching(self._expanded("files", each))]
        versions = " ".join(map(self._project.version_of, files))
        prefix = self._expanded("prefix", given.get("prefix") or "")
        return "-".join(filter(None, [prefix, _digest(versions) if files else "default"]))

    def _stored_key(self, key: str) -> str:
        return f"pipeline/{_digest(self._policy.project)}/{key if len(key.encode()) <= _LONGEST_KEY else _digest(key)}"

    def _artifacts(self) -> Artifacts:
        with reading(self._definition, "artifacts") as given:
            artifacts = mapping("artifacts", given)
            paths = self._paths("paths", artifacts.get("paths"))
            paths += [each for each in self._published() if each not in paths]
            untracked = flag("untracked", artifacts.get("untracked"), False)
            reports = mapping("reports", artifacts.get("reports"))
            return Artifacts(
                Files(paths, self._paths("exclude", artifacts.get("exclude")), untracked),
                choice("when", artifacts.get("when"), ON_SUCCESS, ON_FAILURE, ALWAYS),
                self._paths("junit", reports.get("junit")),
                self._paths("dotenv", reports.get("dotenv")),
            )

    def _published(self) -> list[str]:
        """Return the directory of a job for GitLab Pages."""
        with reading(self._definition, "pages") as pages:
            if not (isinstance(pages, dict) or flag("pages", pages, self._job.family == "pages")):
                return []
            publish = mapping("pages", pages, "-").get("publish") or self._definition.get("publish")
            return self._paths("publish", publish or "public")


def _digest(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:32]


def _seconds(given: str) -> float:
    parts = list(_DURATION.finditer(words := given.strip().lower()[:100]))
    if "".join(part[0] for part in parts) != words or not (total := sum(float(p[1]) * _SECONDS[p[2]] for p in parts)):
        raise BrokenFile(f"timeout must look like 1h 30m or 10 minutes, not {quoted(given)}.")
    return total
