# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A translated pipeline, as plain data. Nothing that runs a pipeline needs more of GitLab than this."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

ON_SUCCESS, ON_FAILURE, ALWAYS, MANUAL = "on_success", "on_failure", "always", "manual"
SECRET_FILES = "/dev/shm/secrets"  # A secret with `file` is here under its name, which no artifact or cache can reach.


class SecretName(NamedTuple):
    """All that the translation knows of a secret."""

    name: str
    jobs: Sequence[str] = ("*",)  # Patterns of job names.
    is_file: bool = False

    def is_for(self, *job_names: str) -> bool:
        return matches_any(job_names, self.jobs)


def matches_any(names: Sequence[str], patterns: Sequence[str]) -> bool:
    """A name also matches itself, as that of a matrix's job has brackets."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns for name in names)


def secret_mark(name: str) -> str:
    """Return what stands for a secret's value in a variable. No text of a pipeline's file can have a NUL."""
    return f"\0{name}\0"


class Checkout(NamedTuple):
    depth: int | None = None  # None for the default, and 0 for the whole history.
    submodules: bool = False
    nested_submodules: bool = False
    submodule_paths: tuple[str, ...] = ()  # Git's pathspecs. Without any, all submodules are fetched.
    submodule_depth: int | None = None  # None for the depth of the checkout itself.
    skips_lfs: bool = False  # If set, the files in Git LFS stay pointers.


class Retry(NamedTuple):
    most: int = 0
    kinds: Sequence[str] = ()  # Values of failure_kind.
    exit_codes: Sequence[int] = ()


class Files(NamedTuple):
    """Some of the files in the checkout. Each pattern starts with ./, or is a single dot."""

    paths: Sequence[str] = ()
    exclude: Sequence[str] = ()  # These match single entries: what is in a matching directory is still taken.
    untracked: bool = False


class Artifacts(NamedTuple):
    files: Files = Files()
    when: str = ON_SUCCESS
    junit: Sequence[str] = ()
    dotenv: Sequence[str] = ()


class Cache(NamedTuple):
    key: str  # As it is stored, with the project's prefix.
    files: Files
    fallback_keys: Sequence[str] = ()
    restores: bool = True
    saves: bool = True
    when: str = ON_SUCCESS


class Job(NamedTuple):
    name: str
    family: str  # Its name in the file, which the jobs of one `parallel` share.
    stage: str
    needs: Sequence[str] = ()  # Without the key `needs`, these are all jobs of the earlier stages.
    has_explicit_needs: bool = False
    when: str = ON_SUCCESS
    allow_failure: bool = False
    allowed_exit_codes: Sequence[int] = ()
    unsupported_reason: str | None = None
    missing_include: str | None = None  # Set if it only stands in for the jobs of an include that was not read.
    note: str | None = None  # Why it runs although GitLab might not run it.
    # The options image, read_only, trust_image, user, timeout, env, services and steps of sandbox_run. Empty if
    # it is unsupported.
    options: Mapping[str, Any] = {}
    official_images: Sequence[str] = ()  # Its images that are allowed only because they are Docker's official ones.
    public_images: Sequence[str] = ()  # Those that are allowed only if anyone can pull them.
    runs_entrypoint: bool = False  # Whether its steps still need the image's directory and entry point as arguments.
    asked_timeout: float | None = None  # What the file asks for, if that is more than the operator allows.
    secrets: Sequence[str] = ()  # The names of those that it gets.
    takes_dotenv: bool = False  # Whether a job whose artifacts it gets has a dotenv report.
    checkout: Checkout | None = Checkout()  # None if it gets no source.
    project_dir: str | None = None  # Where it finds the checkout, if that is not only in the workspace.
    artifacts_from: Sequence[str] = ()
    artifacts: Artifacts = Artifacts()
    caches: Sequence[Cache] = ()
    retry: Retry = Retry()
    tags: Sequence[str] = ()
    resource_group: str | None = None
    awaits_dotenv: bool = False  # An image is still as written. Only what `with_dotenv` returns can be run.
    docker_names: Sequence[str] = ()  # The host names of its engine. It has one only if it may need one.
    needs_docker: bool = False  # Otherwise it also runs on a host that gives it none.
    own_registry: str | None = None  # The project's registry, if the run has a stand-in for it.
    refused_unless_pushed: Mapping[str, str] = {}  # Its images there that only a job could provide, with the reason.
    # Its images that an earlier job could replace in their registry, and whether that is the project's.
    replaceable_images: Mapping[str, bool] = {}
    # These three are known only when it starts.
    moved_images: Sequence[str] = ()  # Those that an earlier job may have replaced.
    pushed_images: Mapping[str, str] = {}  # The digest of each of its images that an earlier job has pushed.
    image_archives: Sequence[str] = ()


class LeftOut(NamedTuple):
    name: str
    reason: str  # It has the file, the line, and the values that decided it.


class Pipeline(NamedTuple):
    jobs: Sequence[Job]  # Each comes after all that it needs.
    left_out: Sequence[LeftOut]
    wanted_diffs: Sequence[str]  # The refs of `compare_to` that the event lacks. With any, translate again.
    # Returns the named job as it is with these variables from dotenv reports. Its place in the pipeline stays.
    with_dotenv: Callable[[str, Mapping[str, str]], Job]
