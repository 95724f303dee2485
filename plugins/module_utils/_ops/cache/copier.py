# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The helper that copies between a sandbox's workspace and a cache's volume. No file passes through the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..._engine.container_config import hardened_config, shared_labels, volume_mount
from ..._engine.engine import Engine
from ..._model import lease
from ..._model.errors import Cancelled, EngineError, Refused, SandboxError, is_missing
from ..._model.labels import LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import VOLUME, Container, Resource
from ..._model.spec import ContainerSpec, Limits
from ..._model.workspace import WORKSPACE, reachable_mount
from ..._text.display import one_line
from ..common.users import account
from ..helper.temporary import TemporaryHelper

MOUNT = "/.sandbox-cache"
FILES = f"{MOUNT}/files"
NOTHING_THERE = 30  # The exit code of a script that found nothing to copy.
_PRELUDE = f"set -e; export PATH={lease.KEEPER_PATH}; cd {WORKSPACE}\n"


class Copier:
    """It runs as the sandbox's user and under its limits, with the image's own programs and none of the job's env."""

    def __init__(self, engine: Engine, keys: LabelKeys, main: Container) -> None:
        self._engine = engine
        self._keys = keys
        self._main = main
        self._helper = TemporaryHelper(engine, keys, shared_labels(keys, main), "cache")

    def during(self, volume: str, excuse: str, work: Callable[[], object]) -> Outcome[None]:
        """An error of `work` is only a warning, which starts with `excuse`. What is left behind is a failure."""
        warnings = []

        def excused() -> None:
            try:
                work()
            except Cancelled:
                raise
            except SandboxError as error:
                warnings.append(f"{excuse}: {error}")

        outcome = self._helper.during(excused)
        outcome.warnings += warnings
        if not self._engine.traits.honours_no_copy:
            self._remove_stand_in(volume, outcome)
        return outcome

    def create(self, script: str, arguments: Sequence[str], volume: str, labels: dict[str, str] | None) -> Resource:
        """With no `labels`, which are the volume's, it is mounted read-only."""
        main, own = self._main, self._helper.labels
        user = account(self._engine, main.resource, main.labels[self._keys.user]).for_exec
        command = ("/bin/sh", "-c", _PRELUDE + script, "sh", *arguments)
        env = dict.fromkeys(lease.held_back(main.env), "")
        spec = ContainerSpec(
            "cache", main.image_id, user, env, Limits(main.memory, main.cpus, main.pids), None, command
        )
        if self._keys.stored_settings(main.labels).get("runtime"):
            spec = spec._replace(runtime=main.runtime)
        mounts = [
            volume_mount(reachable_mount(main, WORKSPACE).name, WORKSPACE, own, copy_image=False),
            volume_mount(volume, MOUNT, labels or own, copy_image=False, read_only=labels is None),
        ]
        return self._helper.create(hardened_config(spec, own, mounts))

    def run(self, container: Resource) -> tuple[bool, str]:
        """Whether there was anything to copy, and the script's output."""
        code, output = self._helper.run_to_the_end(container)
        if code not in (0, NOTHING_THERE):
            raise SandboxError(one_line(output) or f"the copy ended with code {code}")
        return code == 0, output

    def _remove_stand_in(self, name: str, outcome: Outcome[None]) -> None:
        """If a prune took the volume just before it was mounted, Podman has made an empty one with no labels."""
        engine, volume = self._engine.cleanup_phase(), Resource(VOLUME, name, name, {})
        try:
            now = engine.inspect_volume(volume, "inspect-volume")
            if now.name == name and not now.labels:
                engine.remove(volume, anonymous_volumes=False)
        except EngineError as error:
            if not (is_missing(error) or (isinstance(error, Refused) and error.code == 409)):  # Another reader has it.
                outcome.record(error)
