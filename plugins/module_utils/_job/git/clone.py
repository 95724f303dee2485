# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Clones a repository into a job's workspace, from a sandbox of its own that can reach only the repository.

The script runs in the proxy's image, and trusts nothing that it fetches.
"""

from __future__ import annotations

import re
from functools import partial

from ..._base import errors
from ..._base.text.display import one_line, quoted
from ..._base.units import KIB
from ..._base.workspace import REPO, WORKSPACE
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.report.outcome import Outcome
from ..._core.resources.objects import Container, Image, reachable_mount
from ..._sandbox.container.accounts import file_owner, read_text
from ..._sandbox.network.basics import PROXY_PORT
from ..._sandbox.network.proxy_spec import AllowEntry
from ..._sandbox.sandbox_spec import SandboxSpec
from ..._sandbox.step.command import Command, ExecResult, Title
from ..own_sandbox import preparation_sandbox, run_preparation
from .options import SSH_PORT, Checkout, Clone, Repository

_LEAST_PIDS = 128
# These are the words of git and ssh, and what they mean.
_CAUSES = {
    r"Host key verification failed": "The host's key is not in known_hosts. `ssh-keyscan HOST` prints the line for it.",
    r"Load key .*: ": "The login was refused, as key cannot be read. It must be a private key with no passphrase.",
    r"Permission denied \(|could not read (Username|Password)|Authentication failed|returned error: 40[13]": (
        "The login was refused. Check key, the password in repo, or the entry of credentials for that host. Some "
        "servers also answer so if there is no such repository."
    ),
    r"certificate": "The server's certificate could not be verified. For a private authority, set proxy_ca_path.",
    r"CONNECT|from proxy|ssh_exchange|kex_exchange|returned error: 503": "The server could not be reached.",
    r"(?i)not (be )?found|does not appear to be a git repo|not valid": "There is no repository at that URL.",
}
# These are exit codes of the script's own.
NO_SUCH_VERSION, REFUSED_SUBMODULE, AMBIGUOUS_VERSION, NO_SUBMODULE_COMMIT = 90, 91, 92, 93
CHECKED_OUT = ".git/CHECKED_OUT"  # It gets the commit and the name of its ref, which the output may have masked.
DEEPEST_SUBMODULE = 10
# The forms of URL that are fetched. Neither a user nor a host can start with "-", or mean anything to a shell.
_USER, _HOST = "([A-Za-z0-9_][A-Za-z0-9_.~+-]*@)?", r"([A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:]+\])"
_URL = f"((https?|ssh)://{_USER}{_HOST}(:[0-9]+)?/.*|{_USER}{_HOST}:([^:/-].*|/[^/].*))"
_SSH = (
    "ssh -F /dev/null -i /tmp/key -o IdentitiesOnly=yes -o BatchMode=yes -o StrictHostKeyChecking=yes "
    "-o UserKnownHostsFile=/tmp/known_hosts -o GlobalKnownHostsFile=/dev/null -o UpdateHostKeys=no "
    f"-o 'ProxyCommand=socat -b 131072 - PROXY:127.0.0.1:%h:%p,proxyport={PROXY_PORT}'"
)
# Its arguments are the URL, the version, the depth, "recursive" or nothing, the time to give all files or nothing, and
# the start of ssh URLs to fetch over https instead. It gets further authorities on stdin, and prints the commit.
# The directory may hold a restored cache, which is why this is no `git clone`.
_BEGIN = rf"""
set -e; url=$1 version=$2 depth=$3 recursive=$4 time=$5 ssh_start=$6
export HOME=/tmp LC_ALL=C PATH=/usr/local/bin:/usr/bin:/bin GIT_TERMINAL_PROMPT=0 GIT_ALLOW_PROTOCOL=http:https:ssh
export GIT_CONFIG_NOSYSTEM=1 GIT_LITERAL_PATHSPECS=1 GIT_SSH_VARIANT=ssh GIT_SSH_COMMAND="{_SSH}"
(umask 077; printf '%s\n' "$KEY" >/tmp/key); printf '%s\n' "$KNOWN_HOSTS" >/tmp/known_hosts; unset KEY
cat "${{GIT_SSL_CAINFO:-/etc/ssl/certs/ca-certificates.crt}}" - >/tmp/authorities
export GIT_SSL_CAINFO=/tmp/authorities
cat >/tmp/.gitconfig <<END
[core]
fsync = none
[checkout]
workers = 0
[fetch]
unpackLimit = 1
recurseSubmodules = no
[gc]
auto = 0
[maintenance]
auto = false
END
[ -z "$ssh_start" ] || git config --global "url.${{url%"/${{url#*://*/}}"}}/.insteadOf" "$ssh_start"
exec 3>&1 >&2

is() {{ case $1 in *[![:print:]]*) return 1;; esac; printf %s "$1" | grep -Eqx "$2"; }}
begin() {{
  rm -rf .git; git init --quiet --initial-branch=main --template=; mkdir .git/hooks .git/info
  git remote add origin -- "$1"
}}
fetch() {{ [ "$depth" = 0 ] || set -- --depth="$depth" "$@"; git fetch --quiet origin "$@"; }}
fetch_all() {{ git fetch --quiet --tags origin; }}
commit_of() {{ git rev-parse --quiet --verify "$1^{{commit}}"; }}
# A server need not give out a commit by its id, and none does so for an abbreviated one.
fetch_commit() {{
  if is "$1" '[0-9a-f]{{40}}' && fetch "$1:refs/wanted" 2>/dev/null; then git update-ref -d refs/wanted
  else fetch_all; fi
  commit=$(commit_of "$1") && is "$commit" "$1.*" || {{ echo "It has no commit $1."; exit ${{2:-{NO_SUCH_VERSION}}}; }}
}}
no_such_version() {{
  [ "$refs" ] || echo "The repository is empty, or has no default branch."
  [ -z "$default" ] || printf 'The default branch is %s\n' "$default"
  exit {NO_SUCH_VERSION}
}}
check_url() {{
  is "$1" "$2" || {{ printf 'The submodule %s has the URL %s\n' "$path" "$1"; exit {REFUSED_SUBMODULE}; }}
}}
setting() {{ git config --blob HEAD:.gitmodules "$@" 2>/dev/null; }}
# A pipeline can set the variables SUBMODULE_PATHS, SUBMODULE_DEPTH and SKIPS_NESTED.
wanted_entries() (set -f; GIT_LITERAL_PATHSPECS=0 git ls-files -z --stage "$@" -- $SUBMODULE_PATHS)
submodules() {{
  [ -z "$SUBMODULE_PATHS" ] || wanted_entries --error-unmatch >/dev/null
  wanted_entries | sed -zn 's/^160000 //p' | tr '\n\0' '\1\n' | while read -r commit stage path; do (
    [ -d "./$path" ] || {{ echo "A submodule's path has a line break, or ends in a space."; exit {REFUSED_SUBMODULE}; }}
    name=$(setting --name-only --fixed-value --get-regexp '^submodule\..*\.path$' "$path" | tail -n 1)
    name=${{name%.path}}; [ "$name" ] && [ "$(setting "$name.update")" != none ] || exit 0
    [ $1 -le {DEEPEST_SUBMODULE} ] || {{ echo "Submodules are nested too deeply."; exit {REFUSED_SUBMODULE}; }}
    check_url "$(setting "$name.url")" '{_URL}|\.\.?/.*'
    git submodule --quiet init -- "$path"
    url=$(git config "$name.url"); check_url "$url" '{_URL}'
    echo "Fetching the submodule $path"
    depth=${{SUBMODULE_DEPTH:-$depth}} SUBMODULE_PATHS=
    [ ! -L "$path" ] || exit; cd -- "./$path"; begin "$url"
    fetch_commit $commit {NO_SUBMODULE_COMMIT}; check_out --detach $commit
    [ "$SKIPS_NESTED" ] || submodules $(($1 + 1))
  ) </dev/null; done
}}
check_out() {{
  git checkout --quiet --force "$@" --
  [ -z "$time" ] || {{ git ls-files -z | xargs -0 -r touch -h -d @$time --; git update-index -q --refresh; }}
}}

begin "$url"
"""
_CHECK_OUT = rf"""
case $version in
  HEAD|refs/*) candidates=$version;;
  *) candidates="refs/heads/$version refs/tags/$version refs/$version";;
esac
refs=$(git ls-remote --symref origin HEAD $candidates)
default=$(printf '%s\n' "$refs" | sed -n 's|^ref: refs/heads/\([^-].*\)\tHEAD$|\1|p' | head -n 1)
[ -z "$default" ] || git config sandbox.defaultBranch "$default"  # A pipeline asks for this.
ref=
is "$version" '[0-9a-f]{{40}}' || for each in $candidates; do
  [ "$ref" ] || ! printf '%s\n' "$refs" | cut -f 2 | grep -Fqx -- "$each" || ref=$each
done
[ "$ref" != HEAD ] || [ -z "$default" ] || ref=refs/heads/$default
[ "$depth" != 0 ] || fetch_all
case $ref in
  refs/heads/*) name=${{ref#refs/heads/}}; fetch "+$ref:refs/remotes/origin/$name"
    check_out -B "$name" --track "refs/remotes/origin/$name";;
  HEAD) name=HEAD; fetch +HEAD:refs/remotes/origin/HEAD; check_out --detach refs/remotes/origin/HEAD;;
  refs/*) name=${{ref#refs/tags/}}; fetch "+$ref:$ref"; check_out --detach "$ref";;
  *) is "$version" '[0-9a-f]{{7,40}}' || no_such_version; fetch_commit $version; name=$commit
    check_out --detach $commit;;
esac
commit=$(commit_of HEAD)
# Anyone who can push could name a branch after the commit that was asked for. Tags that are dates are common, though.
! is "$version" '[0-9a-f]{{7,39}}' || is "$version" '[0-9]+' || is $commit "$version.*" || exit {AMBIGUOUS_VERSION}
[ -z "$recursive" ] || submodules 1
printf '%s %s\n' $commit "$name" >{CHECKED_OUT}; printf 'Checked out %s as %s\n' $commit "$name" >&3
"""


def clone(
    engine: Engine, ledger: Ledger, job: SandboxSpec, main: Container, image: Image, wanted: Clone, mtime: int | None
) -> Outcome[Checkout | None]:
    """Clone into the workspace of `main`, where no command has run yet. With `mtime`, every file gets that time."""
    outcome: Outcome[Checkout | None] = Outcome(None)
    owner = file_owner(engine, main.resource, main.labels[ledger.keys.user])
    spec = _clone_sandbox(engine, job, wanted, f"{owner.uid}:{owner.gid}")
    command, explain = _command(wanted, spec.proxy.authorities, mtime), partial(_explain, wanted.repository)
    images, workspace = {spec.main.image: image}, reachable_mount(main, WORKSPACE).name

    def read_checkout(_: object) -> Checkout:
        text = read_text(engine, main.resource, f"{REPO}/{CHECKED_OUT}")
        if not (told := re.fullmatch(r"([0-9a-f]{40}) (.+)\n", text)):
            raise errors.SandboxError("The clone ended well, but the job's workspace has no checkout.")
        return Checkout(*told.groups())

    with outcome.catching():
        outcome.value = run_preparation(
            engine, ledger, spec, images, command, explain, read_checkout, outcome, workspace
        )
    return outcome


def _clone_sandbox(engine: Engine, job: SandboxSpec, wanted: Clone, user: str) -> SandboxSpec:
    """Return a sandbox on the proxy's image that can reach the repository, and any submodules."""
    repository, host = wanted.repository, wanted.repository.server.host
    allow = set(job.allow) if wanted.parts.obeys_allow else {repository.server}
    if repository.recursive:
        allow |= {AllowEntry(host, None), AllowEntry(host, SSH_PORT), *job.allow}
    credentials = (*job.proxy.credentials, *filter(None, [repository.credential]))  # The first for a host counts.
    limits = job.main.limits._replace(pids=max(job.main.limits.pids, _LEAST_PIDS))
    main = job.main._replace(image=job.proxy.image, user=user, read_only=True, limits=limits)
    proxy = job.proxy._replace(allow=tuple(sorted(allow, key=str)), credentials=credentials)
    return preparation_sandbox(engine, job, "clone", main)._replace(proxy=proxy).with_own_sidecars()


def _command(wanted: Clone, authorities: bytes, mtime: int | None) -> Command:
    repository = wanted.repository
    # Without a key, a submodule's ssh URL can only work over https, and does if it is on the same host.
    ssh_start = f"git@{repository.server.host}:" if repository.url.startswith("https:") and not repository.key else ""
    settings = repository.version, str(repository.depth), "recursive" * repository.recursive, str(mtime or "")
    whole = "\n".join([_BEGIN, wanted.parts.prologue, _CHECK_OUT, wanted.parts.epilogue])
    return wanted.output._replace(
        argv=["/bin/sh", "-c", whole, "sh", repository.url, *settings, ssh_start],
        env={**wanted.parts.env, "KNOWN_HOSTS": repository.known_hosts},
        secrets={"KEY": repository.key},
        stdin=authorities or None,
        max_output=16 * KIB,
        title=Title("clone", one_line(f"Clone of {repository.url}, {repository.version}"), may_fail=False),
    )


def _explain(repository: Repository, ran: Outcome[ExecResult], output: list[errors.Quote]) -> None:
    code, words = ran.value.rc, ran.value.ends.get("stderr", "")
    without_urls = re.sub(r"'[^' ]*/[^' ]*'", "", words)
    causes = [cause for pattern, cause in _CAUSES.items() if re.search(pattern, without_urls)] if code == 128 else []
    if code == NO_SUBMODULE_COMMIT:
        causes = ["A submodule's repository lacks the commit that is named for it."]
    elif code == NO_SUCH_VERSION:
        causes = [f"It has no branch, tag, commit or ref {quoted(repository.version)}."]
    elif code == REFUSED_SUBMODULE:
        causes = ["A submodule is refused: only https, http and ssh URLs are fetched, with at most a plain user name."]
    elif code == AMBIGUOUS_VERSION:
        causes = [f"{quoted(repository.version)} names a ref, not that commit. Give the whole id, or refs/heads/NAME."]
    heading = " ".join([f"The clone of {quoted(repository.url)} failed.", *causes[:1]])
    if ran.value.stopped or not causes:
        ran.summarise(heading, output)
    else:  # The cause says more than the script's exit code.
        ran.replace_problems([heading, *output])
