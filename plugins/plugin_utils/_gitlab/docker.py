# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Tells whether a job needs Docker, and points its variables at the engine inside its sandbox."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from ...module_utils._sandbox.docker.settings import VARIABLES

HOW_TO_ALLOW = "To give it an engine of its own, put docker: true in sandbox_pipeline_options."
_IMAGE = re.compile(r"(.*/)?(docker|dind)([:@].*)?|.*[:-]dind(-.*)?")
# Only the start of an entry counts, as a later docker may be under a condition or run on another machine.
_SURELY_RUNS = re.compile(
    r"(cd [^\s;&]+ *(&&|;) *)*((echo|cat) [^|\n]*\| *)?(sudo +|\w+=\S* +)*"
    r"docker(-compose| +(build|buildx|compose|exec|login|pull|push|run|tag)\b)"
)
_COMMANDS = """
    build builder buildx commit compose container cp create exec export history image images import info inspect kill
    load login logout logs manifest network port ps pull push restart rm rmi run save start stop system tag version
    volume wait
"""
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_MAY_RUN = re.compile(rf"(?<![\w.-])docker(-compose\s|\s+([-$\\]|({'|'.join(_COMMANDS.split())})\b))")
_ADDRESS = re.compile(r"(tcp://)?(?P<host>[^:/]*)(:[0-9]+)?/?|unix://.*")
_FOR_TLS = ("DOCKER_CERT_PATH", "DOCKER_TLS", "DOCKER_TLS_VERIFY")


def is_docker_image(image: str) -> bool:
    return bool(_IMAGE.fullmatch(image[:600]))


def surely_runs_docker(lines: Sequence[str]) -> bool:
    return any(map(_SURELY_RUNS.match, lines))


def may_run_docker(lines: Sequence[str]) -> bool:
    return any(_MAY_RUN.search(_COMMENT.sub("", line) + "\n") for line in lines)


def with_inner_engine(env: Mapping[str, str], docker_host: str, names: Collection[str]) -> dict[str, str]:
    """Return the variables for an engine without TLS, unless the job's `docker_host` is an engine elsewhere."""
    address = _ADDRESS.fullmatch(docker_host)
    if not address or (address["host"] or "localhost") not in (*names, "localhost", "127.0.0.1"):
        return dict(env)
    kept = {name: value for name, value in env.items() if name not in _FOR_TLS}
    return {**kept, **VARIABLES, "DOCKER_TLS_CERTDIR": ""}
