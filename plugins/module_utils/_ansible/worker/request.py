# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What the controller asks of a worker for one attempt at a job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..._job.git.options import ScriptParts
from .tree import Tree


class Output(NamedTuple):
    """An archive to make of the job's files. The patterns are relative to the checkout."""

    name: str
    paths: Sequence[str]
    exclude: Sequence[str] = ()  # These match single entries.
    untracked: bool = False
    after_success: bool = True
    after_failure: bool = False
    is_cache: bool = False  # A cache that cannot be made is only a warning.
    is_checkout: bool = False  # The limits on artifacts do not apply to it.


class DockerRequest(NamedTuple):
    names: Sequence[str] = ()  # The host names of the job's engine, if it has one.
    registry: str | None = None  # The registry that gets a stand-in.
    archives: Sequence[str] = ()  # These have what earlier jobs have pushed to it.
    pushed_images: Mapping[str, str] = {}  # The digest of each of the job's images that is in them.


class JobRequest(NamedTuple):
    id: str
    options: Mapping[str, Any]  # Those of sandbox_run.
    checkout: Tree | None = None
    inputs: Sequence[Tree] = ()  # Each is laid over those before it.
    outputs: Sequence[Output] = ()
    official_images: Sequence[str] = ()  # These must have come from Docker Hub.
    public_images: Sequence[str] = ()  # These must be such that anyone can pull them.
    moved_images: Sequence[str] = ()  # These are pulled even if the host has them.
    runs_entrypoint: bool = False  # If set, each step gets the image's directory and entry point as further arguments.
    clone_script: ScriptParts = ScriptParts()
    project_dir: str | None = None  # A second path for the checkout, at which the steps start.
    own_services: int = 0  # How many of the services are from the pipeline's file. The operator's come after them.
    docker: DockerRequest = DockerRequest()

    @property
    def log(self) -> str:
        return f"{self.id}.log"

    @property
    def images(self) -> str:
        """The archive of what the job has pushed."""
        return f"{self.id}.images"

    @property
    def input_names(self) -> set[str]:
        return {*(each.name for each in (self.checkout, *self.inputs) if each), *self.docker.archives}

    @property
    def output_names(self) -> set[str]:
        return {self.images, *(each.name for each in self.outputs)}

    @classmethod
    def from_json(cls, values: Sequence[Any]) -> JobRequest:
        plain = cls(*values)
        return plain._replace(
            checkout=plain.checkout and Tree(*plain.checkout),
            inputs=[Tree(*each) for each in plain.inputs],
            outputs=[Output(*each) for each in plain.outputs],
            clone_script=ScriptParts(*plain.clone_script),
            docker=DockerRequest(*plain.docker),
        )
