# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Prunes expired sandboxes from the command line. The role sandbox_reaper installs it where there is no Ansible."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import NamedTuple

from .._ops.teardown import blank, teardown
from .._runner.endpoint import SDK_IMPORT_ERROR, Endpoint
from .._runner.engine import Engine
from .._values.deadline import Cancellation
from .._values.errors import BadInput
from .._values.labels import Labels
from .._values.message import failure_message
from .._values.scope import Selection
from .._values.text import one_line
from .._values.units import age, duration
from .endings import cancel_on_signals

# None has a default, so that a run by hand cannot remove what the timer's settings would spare.
OPTIONS = ("label_prefix", "docker_host", "volume_grace", "timeout", "api_timeout")


class Settings(NamedTuple):
    labels: Labels
    endpoint: Endpoint
    volume_grace: float
    timeout: float
    api_timeout: float


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def read_settings(argv: Sequence[str] | None) -> Settings:
    parser = argparse.ArgumentParser(description="Remove the sandboxes whose lease is over, as sandbox_prune does.")
    for option in OPTIONS:
        parser.add_argument(flag(option), required=True)
    given = parser.parse_args(argv)
    return Settings(
        Labels(given.label_prefix),
        Endpoint(given.docker_host),
        age("volume_grace", given.volume_grace, zero_ok=True),
        duration("timeout", given.timeout),
        duration("api_timeout", given.api_timeout),
    )


def main(argv: Sequence[str] | None = None) -> int:
    cancellation = Cancellation()
    cancel_on_signals(cancellation)
    report, other_host = blank(), None
    with report.catching():
        settings = read_settings(argv)
        if SDK_IMPORT_ERROR:
            raise BadInput(f"{sys.executable} cannot import the Python package docker.")
        other_host = settings.endpoint.other_host
        engine = Engine(settings.endpoint, settings.api_timeout, settings.timeout, cancellation)
        report = teardown(engine, Selection(settings.labels, expired=True, volume_grace=settings.volume_grace))
    for thing in report.values["removed"]:
        print(f"Removed {thing['kind']} {one_line(thing['name'])}", flush=True)
    for warning in report.warnings:
        print(warning, file=sys.stderr)
    if report.failed:
        print(failure_message(report, other_host), file=sys.stderr)
    return int(report.failed)
