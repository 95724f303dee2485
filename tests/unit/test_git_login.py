"""No login in a git directory gets into a job's source, and git still reads what does."""

import base64
import io
import os
import random
import tarfile
import zlib

import pytest

from ansible_collections.buildhost.sandbox.plugins.module_utils._base.files.git_files import without_login
from ansible_collections.buildhost.sandbox.plugins.module_utils._base.files.patterns import Rules
from ansible_collections.buildhost.sandbox.plugins.module_utils._base.files.reftable import without_log
from ansible_collections.buildhost.sandbox.plugins.module_utils._base.files.source import LocalSource, Placement
from tests.support.machine import sh
from tests.support.trees import plant

URL = "https://user:SECRET@git.example.org/app.git"
CONFIGS = [
    f'[remote "origin"]\n\turl = {URL}\n\tpushurl = https://SECRET@git.example.org/app.git\n',
    '[url "https://oauth2:SECRET@git.example.org/"]\n\tinsteadOf = https://git.example.org/\n',
    '[http "https://git.example.org/"] ExtraHeader = "AUTHORIZATION: basic \\\n SECRET"\n',
    "[http]\r\n\tproxy = user:SECRET@proxy:3128\r\n",
    "[http]\n\tproxy = SECRET@proxy:3128\n",
    '[credential]\n\thelper = "!f() { echo password=SECRET; }; f"\n',
    '[remote "split"]\n\turl = "https://user:SECRET"\\\n@git.example.org/app.git\n',
    "[http]\n#\textraheader = Authorization: Bearer SECRET\n",
    f"[alias]\n\tup = !git pull {URL} main\n[github]\n\ttoken = SECRET\n",
]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (URL, "https://git.example.org/app.git"),
        ("https://token@host:8443/a@b", "https://host:8443/a@b"),
        ("https://user:p@ss@[::1]/a", "https://[::1]/a"),
        ("https://user:pa/ss@host/a", "https://host/a"),
        ("https://host/a?private_token=x", "https://host/a"),
        ("hg::https://user:pass@host/a", "hg::https://host/a"),
        ("ssh://git:pass@host/a", "ssh://git@host/a"),
        ("user:pass@host:a", "host:a"),
        *((each, each) for each in ("git@host:a", "ssh://git@host:22/a", "https://host:1/a@b", "/a@b", "../a", "")),
    ],
)
def test_a_url_loses_only_its_login(url, expected):
    assert without_login(url) == expected


def git(directory, *arguments):
    return sh("git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments, cwd=directory)


@pytest.fixture
def repo(tmp_path):
    plant(tmp_path / "repo", {"f": URL.replace("SECRET", "tracked")})
    for command in ("init -q", "add f", "commit -qm first"):
        git(tmp_path / "repo", *command.split())
    return tmp_path / "repo"


def sent(repo, *, of_job=True):
    """Returns the directory as a job gets it, having checked that the secret is nowhere in the archive."""
    source = LocalSource(f"{repo}/", Rules([]), "here", of_job=of_job)
    archive = b"".join(source.chunks(Placement("", [], os.getuid(), os.getgid()), lambda: None))
    assert b"SECRET" not in archive
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(repo.with_name("sent"))
    return repo.with_name("sent")


@pytest.mark.parametrize("text", CONFIGS)
def test_a_login_in_the_config_stays_out_and_the_other_settings_arrive(repo, text):
    git(repo, "config", 'a.b "c\\.d', ' x # "y"\\\n\tü')
    with open(repo / ".git/config", "a", newline="") as config:
        config.write(text)
    assert git(sent(repo), "config", "-z", "--get-regexp", r"^(a|core)\.") == git(
        repo, "config", "-z", "--get-regexp", r"^(a|core)\."
    )


@pytest.mark.parametrize(
    "path", [".git/config.worktree", ".git/modules/a/b/config", ".git/worktrees/w/config.worktree", "sub/.git/config"]
)
def test_every_config_is_cleaned(repo, path):
    plant(repo, dict.fromkeys([".git/modules/a/b/HEAD", ".git/modules/a/b/objects/x"], ""))
    plant(repo, dict.fromkeys([".git/worktrees/w/HEAD", ".git/worktrees/w/commondir"], ""))
    plant(repo, {path: "".join(CONFIGS)})
    assert "url = https://git.example.org/app.git" in (sent(repo) / path).read_text()


def test_a_file_that_the_config_includes_or_is_linked_to_is_cleaned(repo):
    plant(repo, {".a": "".join(CONFIGS)})
    os.link(repo / ".a", repo / "twin")
    git(repo, "config", "include.path", "../.a")
    assert git(sent(repo), "remote", "get-url", "origin").strip() == "https://git.example.org/app.git"


def test_the_urls_in_gits_notes_are_cleaned_and_git_still_works(repo):
    git(repo, "update-ref", "-m", f"pull {URL}: Fast-forward", "--create-reflog", "refs/heads/side", "HEAD")
    plant(repo, {".git/FETCH_HEAD": f"{git(repo, 'rev-parse', 'HEAD').strip()}\t\tbranch 'main' of {URL}\n"})
    copy = sent(repo)
    assert git(copy, "status", "--porcelain") == ""
    assert "pull https://git.example.org/app.git" in git(copy, "reflog", "side")
    assert git(copy, "rev-parse", "FETCH_HEAD") == git(repo, "rev-parse", "HEAD")


def test_sandbox_copy_leaves_a_login_out_too(repo):
    git(repo, "remote", "add", "origin", URL)
    assert "@" not in git(sent(repo, of_job=False), "remote", "get-url", "origin")


def test_a_config_without_a_login_arrives_as_it_is(repo):
    plant(repo, {".git/config": '# Mine.\n[remote "o"]\n  url=git@host:a\n'})
    assert (sent(repo) / ".git/config").read_bytes() == (repo / ".git/config").read_bytes()


# Git 2.56 wrote each pair for one update of a branch, with the reason "pull URL": with a reflog, and without.
REFTABLES = {
    "sha1": (
        "UkVGVAEAEAAAAAAAAAAAAQAAAAAAAAACcgAAYQAjSEVBRAAPcmVmcy9oZWFkcy9tYWluAHlyZWZzL2hlYWRzL21haW4B2f3qbnPJLKju"
        "WwgjO7tLf7aQWXAAABwAADMAAmcAARh42mPI9HB1dGH4DwF/GbCAm39f5RWf1FnxLppD2Xq3d/22CZEFjCW8JQ6pFYm5BTmpevlF6U23"
        "X00GKjUsKM3JUcgoKSkottLXLy1OLbIKdnUOcg1xSM8s0UNSr59YUKAHFONiaHAsSk0r1s9ITUwp1s9NzMwbQLcwsDAwtDAwAQAVdGGB"
        "UkVGVAEAEAAAAAAAAAAAAQAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAGEAAAAAAAAAAB7u1c8=",
        "UkVGVAEAEAAAAAAAAAAAAQAAAAAAAAACcgAAYQAjSEVBRAAPcmVmcy9oZWFkcy9tYWluAHlyZWZzL2hlYWRzL21haW4B2f3qbnPJLKju"
        "WwgjO7tLf7aQWXAAABwAADMAAlJFRlQBABAAAAAAAAAAAAEAAAAAAAAAAgAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
        "AAAAAABV9kAo",
    ),
    "sha256": (
        "UkVGVAIAEAAAAAAAAAAAAQAAAAAAAAACczI1NnIAAHEAI0hFQUQAD3JlZnMvaGVhZHMvbWFpbgB5cmVmcy9oZWFkcy9tYWluAdyEVa9O"
        "ZAX/XzzSxKP0YH/TcZrJ33kfPmelG+m1hAIAAAAgAAA3AAJnAAFIeNpjyPRwdXRh+A8BfxkIgDstoev9Ulj/x9tcOrL4S0L95cJZJ+9X"
        "ytulL5V+ubWFiYGxhLfEIbUiMbcgJ1Uvvyi96faryUBthgWlOTkKGSUlBcVW+vqlxalFVsGuzkGuIQ7pmSV6SOr1EwsK9IBiXAwNjkWp"
        "acX6GamJKcX6uYmZeYPQjQwsDAxzGJgAb9ttZ1JFRlQCABAAAAAAAAAAAAEAAAAAAAAAAnMyNTYAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
        "AAAAAAAAAAAAcQAAAAAAAAAAmksXDg==",
        "UkVGVAIAEAAAAAAAAAAAAQAAAAAAAAACczI1NnIAAHEAI0hFQUQAD3JlZnMvaGVhZHMvbWFpbgB5cmVmcy9oZWFkcy9tYWluAdyEVa9O"
        "ZAX/XzzSxKP0YH/TcZrJ33kfPmelG+m1hAIAAAAgAAA3AAJSRUZUAgAQAAAAAAAAAAABAAAAAAAAAAJzMjU2AAAAAAAAAAAAAAAAAAAA"
        "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAH2TwJg=",
    ),
}


def with_table(repo, table):
    (repo / ".git/reftable").mkdir()
    (repo / ".git/reftable/1.ref").write_bytes(table)
    return (sent(repo) / ".git/reftable/1.ref").read_bytes()


@pytest.mark.parametrize("hash_name", REFTABLES)
def test_a_reftable_arrives_as_git_writes_it_without_a_reflog(repo, hash_name):
    logged, plain = map(base64.b64decode, REFTABLES[hash_name])
    assert b"SECRET" in zlib.decompressobj().decompress(logged[logged.index(b"x\xda") :])
    assert with_table(repo, logged) == plain


def test_a_reftable_that_is_only_a_log_arrives_empty():
    logged, plain = map(base64.b64decode, REFTABLES["sha1"])
    header, log, footer = logged[:24], logged[len(plain) - 68 : -68], plain[-68:]
    assert without_log(header + log + footer) == header + footer


def test_what_has_no_log_or_is_no_reftable_is_left_alone():
    plain = base64.b64decode(REFTABLES["sha1"][1])
    assert without_log(plain) is None
    chance = random.Random(1)
    for size in range(92):
        assert without_log((plain[:5] + chance.randbytes(size))[:size]) is None
