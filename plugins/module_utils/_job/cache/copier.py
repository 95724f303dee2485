# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Picks a cache's paths, and copies them between a workspace and a volume. No file passes through the host."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..._base import errors
from ..._base.files.archive import Archive
from ..._base.files.patterns import Parts, Rules
from ..._base.text.display import one_line
from ..._base.workspace import HOME, REPO, WORKSPACE
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.report.outcome import Outcome
from ..._core.resources import objects
from ..._sandbox.container.accounts import file_owner
from ..._sandbox.container.config import script_spec, volume_mount
from ..._sandbox.container.container_spec import ROOT_CAPABILITIES
from ..._sandbox.container.temporary import TemporaryContainer
from . import scripts
from .cache_spec import CacheSpec

MOST_MATCHES = 2000  # Each is copied by a program of its own.


class CopyReport(NamedTuple):
    copied: bool  # False if there was nothing to copy.
    absent: list[str] | None  # The paths that were not found. None if the container's log does not tell.


class Copier:
    """Runs a copy script as the sandbox's user, under its limits, on a trusted image and without its env."""

    def __init__(self, engine: Engine, ledger: Ledger, main: objects.Container) -> None:
        self.may_be_half_done = False
        self._engine = engine
        self._keys = ledger.keys
        self._main = main
        self._temporary = TemporaryContainer(engine, ledger, main, "cache")

    def attempt(self, volume: str, work: Callable[[], object]) -> Outcome[errors.SandboxError | None]:
        """Run `work`, then remove the container. Return the error of `work`. Only a leftover is a failure."""
        outcome: Outcome[errors.SandboxError | None] = Outcome(None)
        with outcome.catching(), self._temporary:
            try:
                work()
            except (errors.Cancelled, errors.OutOfDisk, errors.WatchdogFired):
                raise
            except errors.SandboxError as error:
                outcome.value = error
        if not self._engine.traits.honours_no_copy:
            self._remove_unlabelled(volume, outcome)
        return outcome

    def create(
        self, script: str, cache: CacheSpec, arguments: Sequence[str], volume: str, labels: dict[str, str] | None
    ) -> objects.Resource:
        """Create the container. `labels` are the volume's, and without them the volume is mounted read-only."""
        main, own = self._main, self._temporary.labels
        owner = file_owner(self._engine, main.resource, main.labels[self._keys.user])
        # The copy runs on an image that lacks the users which a writable system has gained, or the helper image.
        user = (
            owner.for_exec if main.read_only and main.trusted_image_id == main.image_id else f"{owner.uid}:{owner.gid}"
        )
        # A volume with a quota shows that quota as its size, and the root shows the engine's disk.
        disk = "/" if self._keys.disk_limit(main.labels) else WORKSPACE
        spec, stored = (
            script_spec(main, user, ["/bin/sh", "-c", script, "sh", disk, "links" if cache.rules else "", *arguments]),
            self._keys.stored_settings(main.labels),
        )
        if stored.get("runtime"):
            spec = spec._replace(runtime=main.runtime)
        mounts = [
            volume_mount(objects.reachable_mount(main, WORKSPACE).name, WORKSPACE, own, copy_image=False),
            volume_mount(volume, scripts.MOUNT, labels or own, copy_image=False, read_only=labels is None),
        ]
        if (checkout := objects.reachable_mount(main, REPO)).path == REPO:
            mounts.append(volume_mount(checkout.name, REPO, own, copy_image=False))
        if home := stored.get("home"):  # A stored cache has the same layout, wherever the user's home is.
            mounts.append(volume_mount(objects.reachable_mount(main, home).name, HOME, own, copy_image=False))
        capabilities = list(ROOT_CAPABILITIES) if owner.uid == 0 and not main.read_only else []
        return self._temporary.create_hardened(spec, mounts, CapAdd=capabilities)

    def run(self, container: objects.Resource, paths: Sequence[str]) -> CopyReport:
        """Run the script. Raise unless its exit code says that it copied everything or found nothing."""
        self.may_be_half_done = True
        code = self._exit_code(container)
        self.may_be_half_done = code not in (0, scripts.NOTHING_THERE, scripts.NOT_COPIED)
        lines = []
        with suppress(errors.EngineError):
            lines = self._engine.logs(container).splitlines()
        if code not in (0, scripts.NOTHING_THERE):
            said = "\n".join(line for line in lines if not line.startswith(scripts.ABSENT))
            raise errors.SandboxError(one_line(said) or f"the copy ended with code {code}")
        words = {word for line in lines if line.startswith(scripts.ABSENT) for word in line.split()}
        absent = [path for n, path in enumerate(paths, 1) if str(n) in words] if words else None
        return CopyReport(code == 0, absent)

    def _exit_code(self, container: objects.Resource) -> int:
        """Start the container and return its exit code. The copy outlives a failed call, so poll until it ends."""
        engine, broken = self._engine, None
        try:
            engine.start(container)
            engine.wait(container)
        except errors.EngineError as error:
            broken = error
        while (now := engine.inspect(container)).alive:
            engine.pause(0.2)
        if now.resource.never_started:
            self.may_be_half_done = isinstance(broken, errors.NoReply)  # The engine may yet act on an unanswered start.
            words = f"the engine said that it had run, but its state is {now.state}"
            raise broken or errors.VerificationFailed("wait-container", container.name, 200, words)
        return now.exit_code

    def _remove_unlabelled(self, name: str, outcome: Outcome[Any]) -> None:
        """Remove the empty, unlabelled volume that Podman makes if a prune took ours just before it was mounted."""
        engine, volume = self._engine.cleanup_phase(), objects.Resource(objects.VOLUME, name, name, {})
        try:
            now = engine.inspect_volume(volume, "inspect-volume")
            if now.name == name and not now.labels:
                engine.remove(volume, anonymous_volumes=False)
        except errors.EngineError as error:
            is_in_use = isinstance(error, errors.Refused) and error.code == 409  # Another reader has it.
            if not (errors.is_missing(error) or is_in_use):
                outcome.record(error)


def matches_in_workspace(engine: Engine, ledger: Ledger, main: objects.Container, rules: Rules) -> list[str]:
    tops = {"repo": REPO, "home": ledger.keys.stored_settings(main.labels).get("home", HOME)}
    return _matches(engine, main.resource, rules, lambda start: "/".join([tops[start[0]], *start[1:]]))


def matches_in_cache(engine: Engine, ledger: Ledger, main: objects.Container, volume: str, rules: Rules) -> list[str]:
    with TemporaryContainer(engine, ledger, main, "cache") as temporary:
        mount = volume_mount(volume, scripts.MOUNT, temporary.labels, copy_image=False, read_only=True)
        container = temporary.create_for_files(main.trusted_image_id, Mounts=[mount])
        return _matches(engine, container, rules, lambda start: "/".join([scripts.FILES, *start]))


def _matches(engine: Engine, container: objects.Resource, rules: Rules, place: Callable[[Parts], str]) -> list[str]:
    found: list[Parts] = []
    for start in rules.starts:
        if engine.stat(container, place(start)):
            found += engine.get_archive(container, place(start), partial(_fewest_paths, rules, start))
    if len(found) > MOST_MATCHES:
        raise errors.SandboxError(f"its patterns pick more than {MOST_MATCHES} separate paths. Name whole directories.")
    return ["/".join(parts) for parts in found]


def _fewest_paths(rules: Rules, start: Parts, stream: io.BufferedReader) -> list[Parts]:
    """Return paths that hold all matches and nothing else. A directory stands for its entries if they all match."""
    found: dict[Parts, None] = {}
    partial_directories = {start[:1]}  # The tops of the workspace are never copied as a whole.
    whole: Parts | None = None
    for member in Archive(stream):
        parts = (*start, *filter(None, member.name.split("/")[1:]))
        if whole and parts[: len(whole)] == whole:
            continue
        if not rules.match(parts, member.isdir()):
            partial_directories.update(parts[:length] for length in range(1, len(parts) + 1))
        elif member.isdir() or member.isreg() or member.issym() or member.islnk():
            found[parts] = None
            if member.isdir() and len(parts) > 1 and not rules.may_differ_below(parts):
                whole = parts
    kept = {parts for parts in found if parts not in partial_directories}
    return [parts for parts in found if parts in kept and parts[:-1] not in kept]
