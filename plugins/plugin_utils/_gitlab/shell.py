# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Turns a job's scripts into steps whose shell behaves like that of GitLab's Docker executor."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any

from ...module_utils._base.text.display import one_line
from ...module_utils._base.units import KIB
from .limits import Unsupported
from .values import reading, texts

# Its arguments are the script, and then any entry point, after the directory for that. Like GitLab Runner, it gives
# the entry point a shell to run, and that shell its commands on stdin. Unlike it, it checks that the script has run.
_LAUNCHER = r"""
exec 2>&1; _shell=/bin/sh; ! command -v bash >/dev/null || _shell=bash
case $#:${3##*/} in 1:|3:sh|3:bash) exec $_shell -c "$1";; esac
_file=/dev/shm/.script-$$; printf %s "$1" >$_file || exit
_run="cd '$PWD' && $_shell $_file </dev/null; echo \$? >$_file.code"; cd "$2"; shift 2
printf '%s\n' "$_run" | "$@" sh -c 'exec sh'; _ended=$?
read -r _code 2>/dev/null <$_file.code && exit $((_code ? _code : _ended))
echo "The image's entry point has not run the script. To do without it, give the image entrypoint: ['']."; exit 1
"""
# By default only the shell's errexit ends a script, so `a && b` fails a job only as its last line.
_SETTINGS = "if (set -o pipefail) 2>/dev/null; then set -o pipefail; fi; set -e"
_LONGEST_SCRIPT = 127 * KIB
_AFTER_SCRIPT_TIMEOUT = "5m"
_EXIT_CODE_CHECK = "\n_runner_exit_code=$?; if [ $_runner_exit_code -ne 0 ]; then exit $_runner_exit_code; fi"
# GitLab Runner reads its variables as Go does, and ignores a value that it cannot read.
TRUE, FALSE = ("1", "t", "T", "true", "True", "TRUE"), ("0", "f", "F", "false", "False", "FALSE")
_GO_DURATION = r"([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h)"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def steps(
    definition: Mapping[str, Any], variables: Mapping[str, str], timeout: float, entrypoint: list[str]
) -> list[dict[str, Any]]:
    """`entrypoint` is the one that the file gives the image."""
    wrapper = [".", *entrypoint] if any(entrypoint) else []
    before, script, after = (script_lines(definition, key) for key in ("before_script", "script", "after_script"))
    check = _EXIT_CODE_CHECK if variables.get("FF_ENABLE_BASH_EXIT_CODE_CHECK") in TRUE else ""
    limit = _timeout(variables.get("RUNNER_SCRIPT_TIMEOUT", ""), timeout)
    main = {"name": "script", "argv": _argv(before + script, check) + wrapper, **({"timeout": limit} if limit else {})}
    if not after:
        return [main]
    limit = _timeout(variables.get("RUNNER_AFTER_SCRIPT_TIMEOUT", ""), timeout)
    closing = {"name": "after_script", "argv": _argv(after, check) + wrapper, "timeout": limit or _AFTER_SCRIPT_TIMEOUT}
    passed = {**closing, "allow_failure": True, "when": "on_success", "env": {"CI_JOB_STATUS": "success"}}
    failed = {**closing, "allow_failure": True, "when": "on_failure", "env": {"CI_JOB_STATUS": "failed"}}
    if variables.get("AFTER_SCRIPT_IGNORE_ERRORS") in FALSE:  # It comes last, or its failure would start the other.
        return [main, failed, {**passed, "allow_failure": False}]
    return [main, passed, failed]


def script_lines(definition: Mapping[str, Any], key: str) -> list[str]:
    with reading(definition, key) as given:
        return [line.strip() for line in texts(key, given) if line.strip()]


def _timeout(given: str, longest: float) -> float | None:
    if len(given) > 100 or not re.fullmatch(rf"\+?(?:{_GO_DURATION})+", given):
        return None
    seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_GO_DURATION, given))
    return min(max(seconds, 0.001), longest) if seconds else None


def _argv(lines: list[str], check: str) -> list[str]:
    def shown(line: str) -> str:
        first, more, _ = line.partition("\n")
        return shlex.quote(f"$ {one_line(first)}{more and ' ...'}")

    too_long = Unsupported(f"Its script is longer than {_LONGEST_SCRIPT // KIB} KiB.")
    if sum(map(len, lines)) > _LONGEST_SCRIPT:
        raise too_long
    script = "\n".join([_SETTINGS, *(f"printf '%s\\n' {shown(line)}\n{line}{check}" for line in lines)])
    if len(script.encode()) > _LONGEST_SCRIPT:
        raise too_long
    return ["/bin/sh", "-c", _LAUNCHER, "sh", script]
