# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A task's files on the controller. The paths and limits come from the task's options, never from the host."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO, Any

from ansible.errors import AnsibleFileNotFound
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ...module_utils._base.errors import BadInput, SandboxError
from ...module_utils._base.files.destination import LocalDestination
from ...module_utils._base.files.job_id import job_id
from ...module_utils._base.files.log import JOB_LINE, LocalLog
from ...module_utils._base.files.options import EXCLUDE, FETCH_LIMITS, listed_sources, read_exclude, read_fetch_limits
from ...module_utils._base.files.patterns import Parts
from ...module_utils._base.files.run_record import RunRecord
from ...module_utils._base.files.source import Check, LocalSource
from ...module_utils._base.files.staging import missing_directories
from ...module_utils._base.text.display import quoted
from ...module_utils._base.workspace import means_contents
from ...module_utils._core.watchdog import undone_on_death
from .unrecorded_results import remove_unrecorded_results

_PATHS = {"sandbox_run": ("src", "dest", "log_path"), "sandbox_copy": ("src",), "sandbox_fetch": ("dest",)}
_ROLE_JOB = "sandbox_build"  # The role gives each of its jobs a folder, so they can all have this id.
_SECONDS_TO_CLEAR_UP = 30


class ControllerFiles:
    """Reads each option only when the module asks for it, so that a mistake comes back with the module's report."""

    def __init__(
        self, task: Any, options: Mapping[str, Any], loader: Any, host: str = "", identity: str | None = None
    ) -> None:
        # The role sandbox_build sets this on its task. Its log and its dest are for one run alone.
        self.is_of_role = task.vars.get("__sandbox_build_replaces_results") is True
        self.has_begun = False
        self._is_check_mode = bool(task.check_mode)
        self._host = host
        self._identity = identity
        self._args = options
        self._module = str(task.action).rpartition(".")[2]  # In ansible-core 2.16, resolved_action is the plugin.
        self._search_path = task.get_search_path()
        self._loader = loader
        self._log: IO[bytes] | None = None
        self.log_error: SandboxError | None = None

    def source(self, number: int) -> LocalSource:
        path, exclude = self._source_path(number), read_exclude(self._validated(EXCLUDE))
        return LocalSource(path, exclude, "the controller", of_job=self._module == "sandbox_run")

    def _source_path(self, number: int) -> str:
        """As for ansible.builtin.copy, a relative path is looked for under files/, and then beside that."""
        given = self._given("src", number)
        path = self._loader.path_dwim(given)
        if given.strip("./"):  # A src of "." must not resolve to files/, which may hold keys.
            with suppress(AnsibleFileNotFound):
                path = self._loader.path_dwim_relative_stack(self._search_path, "files", given)
        return _with_slash_of(given, path)

    @cached_property
    def destination(self) -> LocalDestination:
        path, limits = self._written_path("dest"), read_fetch_limits(self._validated(FETCH_LIMITS))
        if self._module == "sandbox_fetch":
            return LocalDestination(path, limits, str(self._args["src"]))
        sources = [self._source_path(number) for number in range(len(listed_sources(self._args.get("src"))))]
        return LocalDestination(path, limits, None, self._job, sources)

    @cached_property
    def _job(self) -> str:
        return _ROLE_JOB if self.is_of_role else job_id(self._args, self._host, self._identity)

    def begin_run(self, check: Check, replaced: Sequence[Parts] | None) -> None:
        if self.is_of_role:
            remove_unrecorded_results(self._written_path("dest"))
        self.destination.begin_run(check, None if self.is_of_role else replaced)
        self.has_begun = True
        if self.is_of_role and self.destination.record:
            # Without a record, even an empty one, the next run would take the folder for an earlier release's.
            self.destination.record.write({})

    def remove_earlier_run(self) -> None:
        """Do what a job that has lost the controller could not ask for. Before a run has begun, this does nothing."""
        if self._module != "sandbox_run" or self._args.get("dest") in (None, "") or self._is_check_mode:
            return
        end = time.monotonic() + _SECONDS_TO_CLEAR_UP

        def check() -> None:
            if time.monotonic() > end:
                raise SandboxError("Removing the files of the job's earlier run from dest took too long.")

        RunRecord(self._written_path("dest"), self._job).remove_earlier_runs(check)

    def check_log(self) -> None:
        path = self._written_path("log_path")
        if means_contents(path) or os.path.isdir(path):
            raise BadInput(f"log_path must name a file, which {quoted(path)} does not.")
        missing_directories(os.path.dirname(path), "log_path")
        if os.path.islink(path) and not self.is_of_role:
            raise BadInput(f"log_path {quoted(path)} cannot be written: it is a symbolic link.")

    @contextmanager
    def noting_cancellation(self) -> Iterator[None]:
        """End the job's log and clear dest if this process dies or raises within the block, as the module cannot."""
        has_log, has_dest = (self._args.get(option) not in (None, "") for option in ("log_path", "dest"))
        if self._module != "sandbox_run" or not (has_log or has_dest):
            yield
            return
        path = self._written_path("log_path") if has_log else ""
        before = _size_and_time(path)

        def end_the_job() -> None:
            with suppress(SandboxError, OSError):
                if _size_and_time(path) != before:
                    with LocalLog(path).open() as log:
                        log.write(
                            f"\n{JOB_LINE} The job was cancelled: Ansible was interrupted, or lost the host.\n".encode()
                        )
            self.remove_earlier_run()

        with undone_on_death(end_the_job, ()):
            yield

    def append_to_log(self, data: bytes) -> None:
        """Write to the log. An error is kept in `log_error`, and the next request tells the module of it."""
        if self.log_error:
            return
        try:
            if not self._log:
                os.makedirs(os.path.dirname(path := self._written_path("log_path")), exist_ok=True)
                if self.is_of_role and os.path.lexists(path):
                    os.unlink(path)
                self._log = LocalLog(path).open()
            self._log.write(data)
            self._log.flush()
        except SandboxError as error:
            self.log_error = error
        except OSError as error:
            path = self._written_path("log_path")
            self.log_error = SandboxError(f"The log {quoted(path)} is incomplete: {error.strerror}.")

    def _written_path(self, option: str) -> str:
        """As for ansible.builtin.fetch, a relative path starts beside the playbook."""
        given = self._given(option)
        return _with_slash_of(given, self._loader.path_dwim(given))

    def _given(self, option: str, number: int = 0) -> str:
        given = dict(enumerate(listed_sources(self._args.get(option)))).get(number)
        if option not in _PATHS.get(self._module, ()) or given in (None, ""):
            raise BadInput(f"The task has no {option} on the controller.")
        return os.path.expanduser(os.path.expandvars(str(given)))

    def _validated(self, spec: dict[str, dict[str, Any]]) -> Mapping[str, Any]:
        given = {key: self._args[key] for key in spec.keys() & self._args.keys()}
        return dict(ArgumentSpecValidator(spec).validate(given).validated_parameters)


def _size_and_time(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        info = os.stat(path)
        return info.st_size, info.st_mtime_ns
    return None


def _with_slash_of(given: str, path: str) -> str:
    return f"{path.rstrip('/')}/" if means_contents(given) else path
