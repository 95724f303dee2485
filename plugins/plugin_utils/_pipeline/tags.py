# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether a host suits a job's tags. Most tags name a project's own runners, and mean nothing here."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ...module_utils._base.text.display import quoted
from .._gitlab.docker import HOW_TO_ALLOW
from .._gitlab.pipeline import Job

# A short word counts only if it stands alone, and a long one also within another.
_OTHER_SYSTEM = (
    r"windows|macos|darwin|xcode|apple|(free|open|net)bsd|solaris|\b(win|mac|osx|ios|msvc|msys|bsd|aix)\d*\b"
)
# For each processor: how `uname -m` names it, and how tags do.
_PROCESSORS = {
    "x86_64|amd64": r"amd64|x86|\b(x64|i[3-6]86)\b",
    "aarch64|arm64": r"arm64|aarch64|armv8|\barm\b",
    "armv[67].*|aarch64": r"arm(32|hf|el|v[67])",
    "ppc.*": r"ppc64|powerpc|\b(ppc|power\d+)\b",
    "s390x": "s390",
    "riscv64": "riscv",
    "loongarch64": "loong(arch)?64",
    "mips.*": r"\bmips",
    "sparc.*": r"\bsparc",
}


class HostProfile(NamedTuple):
    slots: int
    tags: frozenset[str] = frozenset()
    processor: str = "x86_64"  # As `uname -m` prints it.
    has_docker: bool = False


def _names(pattern: str, tag: str) -> bool:
    return bool(re.search(pattern, tag.lower().replace("_", "-")))


def foreign_tags(tags: Iterable[str], host: HostProfile) -> list[str]:
    """Return the tags that the host does not have, and that name a system or a processor other than its own."""
    others = [names for processor, names in _PROCESSORS.items() if not re.fullmatch(processor, host.processor)]
    return [tag for tag in tags if tag not in host.tags and _names("|".join([_OTHER_SYSTEM, *others]), tag)]


def fit_hosts(job: Job, hosts: Mapping[str, HostProfile]) -> list[str]:
    """Return the hosts that have the job's tags, or else those on which it can run at all. Docker decides last."""
    tagged = [name for name, host in hosts.items() if host.tags.issuperset(job.tags)]
    fit = tagged or [name for name, host in hosts.items() if not foreign_tags(job.tags, host)]
    with_docker = [name for name in fit if hosts[name].has_docker]
    return with_docker if job.needs_docker or (job.docker_names and with_docker) else fit


def tag_objection(job: Job, hosts: Collection[HostProfile]) -> str | None:
    """Return why no host could ever run the job, or None if one could."""
    foreign = [foreign_tags(job.tags, host) for host in hosts]
    if not (foreign and all(foreign)):
        lacks_docker = hosts and not fit_hosts(job, {str(number): each for number, each in enumerate(hosts)})
        return f"It needs Docker, which no host with its tags allows. {HOW_TO_ALLOW}" if lacks_docker else None
    return (
        f"Its tag {quoted(foreign[0][0])} names another system or processor. "
        "If a host can run it after all, add that tag to the host's sandbox_pipeline_tags."
    )
