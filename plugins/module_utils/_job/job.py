# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A job: what is asked for, and what its phases have learnt so far."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from .._base.files.options import FetchResult
from .._core.engine.engine import Engine
from .._core.ledger import Ledger
from .._core.report.outcome import Outcome
from .._core.resources import objects
from .._core.resources.sandboxes import SandboxContainers
from .._sandbox.disk.watch import DiskWatch
from .._sandbox.images.derived_images import Prepared
from .._sandbox.instance import Instance
from .._sandbox.sandbox_spec import SandboxSpec
from .cache.cache_spec import CacheSpec, Restored
from .git.options import Checkout, Clone
from .job_log import JobLog
from .setup.options import Setup
from .steps import Step, StepsResult

if TYPE_CHECKING:
    from .._base.files.destination import Destination
    from .._base.files.patterns import Parts
    from .._base.files.source import Source, SourceInfo
    from .._sandbox.services.monitor import ServiceOutput
    from .transfer import Route

CLOSING_SECONDS = 600  # What the fetch and the saves get after the job's own timeout, and the teardown too.


def default_ttl(timeout: float, api_timeout: float) -> float:
    """As documented: the job's own time, the fetch, the teardown, and a margin for the stops and looks between."""
    return timeout + 2 * CLOSING_SECONDS + 10 * api_timeout


class Job(NamedTuple):
    sandbox: SandboxSpec
    setup: Setup | None
    clone: Clone | None
    sources: list[Source]
    steps: list[Step]
    fetch: Callable[[Route, bool], Outcome[FetchResult]] | None  # It is told whether the job has failed.
    dest: Destination | None
    keep_on_failure: bool
    caches: list[CacheSpec]
    log: JobLog
    # Without a name, two runs of a task may be two cells of a matrix. So each replaces only what its artifacts cover.
    replaced_in_dest: list[Parts] | None = None
    # A pipeline fits its steps to the images, or raises to refuse those.
    steps_on: Callable[[Mapping[str, objects.Image], list[Step]], list[Step]] = lambda _, steps: steps
    # A pipeline also brings the images that earlier jobs have pushed: to the host's engine, and to the job's registry.
    load_images: Callable[[Engine, Ledger, Instance], None] = lambda *_: None
    fill_registry: Callable[[Engine, Ledger, SandboxContainers], None] = lambda *_: None


class JobState(NamedTuple):
    """Each phase gets this from the phase before it, and returns it with what it has learnt."""

    job: Job
    instance: Instance  # The ledger's entry for the sandbox.
    sources: Sequence[SourceInfo] = ()
    has_begun: bool = False  # Whether dest has been told of this run.
    images: dict[str, objects.Image] = {}  # By name.
    prepared: Prepared | None = None
    containers: SandboxContainers | None = None
    user_namespace: bool | None = None
    disk_watch: DiskWatch | None = None
    restored: Sequence[Restored] = ()  # One for each cache whose restore was tried.
    source_time: int | None = None  # After a restore, the one time that all sources get.
    checkout: Checkout | None = None
    steps: StepsResult | None = None
    is_out_of_time: bool = False
    fetched: FetchResult | None = None
    saved_keys: Collection[str] = ()
    kept: Sequence[objects.Resource] = ()
    shell_command: str = ""  # It opens a shell in the sandbox that is kept.
    services: Sequence[ServiceOutput] = ()
    failure_kind: str | None = None  # That of the first failure.

    @property
    def sandbox(self) -> SandboxContainers:
        """For the phases after create_sandbox."""
        return cast(SandboxContainers, self.containers)

    @property
    def disk(self) -> DiskWatch:
        """For the phases after watch_disk."""
        return cast(DiskWatch, self.disk_watch)
