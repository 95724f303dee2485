"""sandbox_copy and sandbox_fetch on a real engine. tests/unit/test_unpack.py has the hostile archives."""

import itertools
import os
import stat
import sys
from contextlib import contextmanager

import pytest

from tests.support import proxy as faults
from tests.support.clocks import longer
from tests.support.machine import sh, wait_for
from tests.support.modules import Interrupt, ModuleDied
from tests.support.trees import contents, plant, snapshot

GET = r"GET /containers/\w+/archive"
LIST = "find . ! -type d | sort | xargs"


@pytest.fixture(autouse=True)
def box(lab):
    return lab.create()["sandbox"]["containers"][0]["id"]


@pytest.fixture
def dest(tmp_path):
    return plant(tmp_path / "dest", {"mine": "untouched", "out/a": "old"})


@pytest.mark.versions
@pytest.mark.parametrize("stopped", [False, True])
def test_a_source_tree_survives_the_round_trip(lab, box, tmp_path, stopped):
    files = {
        "build.sh": "#!/bin/sh",
        "with space/naïve ✓.txt": "text",
        os.fsdecode(b"latin-\xe9"): "not UTF-8",
        "deep/" * 30 + "n" * 200: "long",
        "nothing": "",
        "lib/libx.so.1": "x" * 3_000_000,
        "lib/libx.so": ("link", "libx.so.1"),
        "lib/up": ("link", "../build.sh"),
        "lib/round": ("link", "../lib/../build.sh"),
        "lib64": ("link", "lib"),
    }
    src = plant(tmp_path / "src", files)
    (src / "empty").mkdir()
    (src / "build.sh").chmod(0o755)
    (src / "nothing").chmod(0o400)
    os.link(src / "lib/libx.so.1", src / "hard")
    for number, path in enumerate(src.rglob("*")):
        os.utime(path, (1e9 + number, 1e9 + number + 0.25), follow_symlinks=False)
    if stopped:
        lab.client.stop(box, timeout=0)
    copied = lab.ok("copy", name="box", src=f"{src}/", dest=".")
    fetched = lab.ok("fetch", name="box", src="./", dest=str(tmp_path / "back"))
    assert snapshot(tmp_path / "back") == snapshot(src)
    assert (fetched["files"], fetched["bytes"], fetched["refused"]) == (len(files) + 1, copied["bytes"], [])
    assert not lab.ok("fetch", name="box", src="./", dest=str(tmp_path / "back"))["changed"]


def test_copied_files_keep_fractions_of_a_second_and_belong_to_the_user(lab, tmp_path):
    src = plant(tmp_path / "src", {"sub/f": "x"})
    os.utime(src / "sub/f", ns=(0, 10**18 + 123456000))
    lab.ok("copy", name="box", src=str(src), dest="new/parents")
    assert ".123456000" in lab.sh("stat -c %y new/parents/src/sub/f")
    assert lab.sh("find . | xargs stat -c %u:%g | sort -u") == "1000:1000"


@pytest.mark.parametrize(
    ("src", "dest", "arrives"),
    [
        ("d", ".", "d/f"),
        ("d/", "x", "x/f"),
        ("d", "/work/repo/x/", "x/d/f"),
        ("d/f", "x", "x"),
        ("d/f", "x/y/", "x/y/f"),
        ("d/f", "é", "é/f"),
    ],
)
def test_slashes_mean_what_they_do_for_ansibles_copy(lab, tmp_path, src, dest, arrives):
    plant(tmp_path / "host", {"d/f": "x"})
    lab.sh("mkdir é")
    lab.ok("copy", name="box", src=f"{tmp_path}/host/{src}", dest=dest)
    assert lab.sh(LIST) == f"./{arrives}"
    lab.sh("rm -r ./*; mkdir d; echo -n x >d/f")
    (tmp_path / "back/é").mkdir(parents=True)
    lab.ok("fetch", name="box", src=src, dest=f"{tmp_path}/back/{dest.removeprefix('/work/repo/')}")
    assert contents(tmp_path / "back") == {arrives: "x"}


def test_exclude_takes_globs(lab, tmp_path):
    kept = ["a.c", "sub/build", "sub/top", "sub/x.c"]
    dropped = [".git/HEAD", "a.o", "sub/b.o", "build/x", "top", "docs/x.md", "cache/x", "sub/cache/x"]
    src = plant(tmp_path, dict.fromkeys(kept + dropped, ""))
    os.mkfifo(src / "pipe")
    result = lab.ok(
        "copy", name="box", src=f"{src}/", exclude=[".git", "*.o", "build/", "/top", "docs/*.md", "**/cache"]
    )
    assert lab.sh(LIST).split() == [f"./{name}" for name in kept]
    assert "pipe" in result["warnings"][0]


def test_both_merge_and_neither_replaces_a_directory_with_a_file(lab, dest, tmp_path):
    lab.sh("mkdir -p out/dir; echo -n new >out/a; echo -n b >out/b; touch out/dir/precious")
    lab.ok("fetch", name="box", src="out", dest=str(dest))
    assert contents(dest) == {"mine": "untouched", "out/a": "new", "out/b": "b", "out/dir/precious": ""}
    lab.fails("copy", name="box", src=f"{plant(tmp_path / 'src', {'dir': 'file'})}/", dest="out")
    assert lab.sh("ls out/dir") == "precious"
    lab.sh("echo newer >out/a; touch out/c; rm -r out/dir; touch out/dir")
    before = snapshot(dest)
    assert not lab.fails("fetch", "is a directory", name="box", src="out", dest=str(dest))["changed"]
    assert snapshot(dest) == before


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/tmp", "tmpfs"),
        ("/dev/shm/x", "tmpfs"),
        ("link/x", "outside the workspace"),
        ("/etc/", "read-only"),
        ("file/x", "not a directory"),
    ],
)
def test_a_copy_that_could_not_arrive_is_refused(lab, tmp_path, path, reason):
    lab.sh("ln -s /tmp link; touch file")
    assert not lab.fails("copy", reason, name="box", src=f"{plant(tmp_path, {'f': 'x'})}/f", dest=path)["changed"]


def test_a_copy_that_did_nothing_fails(lab, proxy, tmp_path):
    lab.ok("copy", name="box", src=f"{plant(tmp_path, {'a': '1', 'z': ''})}/")
    plant(tmp_path, {"a": "2"})
    os.utime(tmp_path / "a", (2e9, 2e9))
    proxy.on("PUT", faults.lie)
    lab.fails("copy", "differs", name="box", src=f"{tmp_path}/")


def test_fetch_leaves_out_what_is_dangerous(lab, dest):
    lab.sh("mkdir out; cd out; ln -s /etc/passwd abs; ln -s ../.. up; mkfifo pipe; echo x >suid; chmod 6777 suid")
    result = lab.ok("fetch", name="box", src="out/", dest=str(dest / "new"))
    assert sorted(each["path"] for each in result["refused"]) == ["abs", "pipe", "suid", "up"]
    assert (os.listdir(dest / "new"), len(result["warnings"])) == (["suid"], 1)
    assert stat.S_IMODE((dest / "new/suid").stat().st_mode) == 0o755


def test_fetch_refuses_a_link_whose_target_is_not_in_dest(lab, tmp_path):
    lab.sh("mkdir out b; echo -n x >b/app; ln -s ../b/app out/app; ln -s ../b/app/ out/none")
    result = lab.ok("fetch", name="box", src="out", dest=str(tmp_path))
    assert sorted(each["path"] for each in result["refused"]) == ["out/app", "out/none"]
    assert (result["files"], contents(tmp_path)) == (0, {})
    lab.ok("fetch", name="box", src="b", dest=str(tmp_path))
    lab.ok("fetch", name="box", src="out", dest=str(tmp_path))
    assert contents(tmp_path) == {"b/app": "x", "out/app": ("link", "../b/app")}


def test_a_file_that_is_rewritten_during_its_fetch_does_not_arrive(lab, proxy, tmp_path):
    lab.sh("echo 1 >f; touch -t 200001010000 f")
    proxy.on(GET, faults.before(lambda: lab.ok("exec", name="box", shell="echo 2 >f", **lab.engine.options)))
    lab.fails("fetch", "was rewritten", name="box", src="f", dest=f"{tmp_path}/")
    assert os.listdir(tmp_path) == []


def test_a_src_that_is_a_link_is_followed_only_within_the_workspace(lab, tmp_path):
    lab.sh("echo -n x >f; ln -s f latest; ln -s /etc/passwd secret")
    lab.ok("fetch", name="box", src="latest", dest=f"{tmp_path}/")
    lab.fails("fetch", "outside the workspace", name="box", src="secret", dest=f"{tmp_path}/")
    assert contents(tmp_path) == {"latest": "x"}


@pytest.mark.parametrize(
    ("script", "params", "reason"),
    [
        ("truncate -s 10G out/sparse", {}, "max_size"),
        ("touch out/b out/c", {"max_files": 2}, "max_files"),
        ("true", {"src": "missing"}, "does not exist"),
        ("ln -s /dev v", {"src": "v/shm/"}, "outside the workspace"),
        ("mkfifo pipe", {"src": "pipe"}, "not a plain file"),
        ("true", {"src": "out/a/x"}, "not a directory"),
        ("true", {"src": "/"}, "whole file system"),
        ("touch /tmp/f", {"src": "/tmp/"}, "tmpfs"),
    ],
)
def test_a_failed_fetch_leaves_dest_as_it_was(lab, dest, script, params, reason):
    lab.sh(f"mkdir out; echo new >out/a; {script}")
    before = snapshot(dest.parent)
    for target in (dest, dest / "not/yet"):
        result = lab.fails(
            "fetch", reason, **{"name": "box", "src": "out", "dest": str(target), "timeout": 30, **params}
        )
        assert (result["changed"], snapshot(dest.parent)) == (False, before)
    lab.ok("destroy", name="box", api_timeout=30)  # An archive left unread would block this.


@pytest.mark.parametrize("ending", ["timed out", "cancelled", "broke"])
def test_a_fetch_that_is_cut_off_leaves_dest_as_it_was(lab, proxy, dest, ending):
    lab.sh("mkdir out; echo new >out/a; (echo half-way; seq 500000) >out/b")
    interrupt, before = Interrupt(), snapshot(dest.parent)

    def stall(exchange):
        faults.cut_after(b"half-way")(exchange)
        if ending == "cancelled":
            interrupt()
        if ending != "broke":
            faults.hang(exchange)

    stalled = proxy.on(GET, stall)
    for seconds in longer(3):
        timeout = seconds if ending == "timed out" else "1h"
        lab.fails("fetch", ending, name="box", src="out", dest=str(dest), timeout=timeout, interrupt=interrupt)
        if stalled.hits:
            break
    assert snapshot(dest.parent) == before


@pytest.mark.root
def test_a_full_disk_leaves_dest_as_it_was(lab, tmp_path):
    lab.sh("mkdir out; echo new >out/a; seq 500000 >out/b")
    sh("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path)
    try:
        before = snapshot(plant(tmp_path, {"out/a": "old"}))
        lab.fails("fetch", "No space left on device", name="box", src="out", dest=str(tmp_path))
        assert snapshot(tmp_path) == before
    finally:
        sh("umount", tmp_path)


def test_a_fetch_leaves_alone_a_file_that_differs_only_in_what_it_cannot_carry(lab, dest):
    os.utime(dest / "mine", (0, 1e9 + 0.7))
    (dest / "mine").chmod(0o664)
    os.utime(dest / "out/a", (0, 2**34))
    lab.ok("copy", name="box", src=f"{dest}/")
    assert not lab.ok("fetch", name="box", src="mine", dest=str(dest))["changed"]
    assert (dest / "mine").stat().st_mtime == 1e9 + 0.7


def test_a_file_is_fetched_neither_through_a_link_nor_over_a_special_file(lab, dest):
    lab.sh("echo new >a")
    plant(dest, {"report": ("link", "out")})
    os.mkfifo(dest / "pipe")
    before = snapshot(dest)
    lab.fails("fetch", "end dest with a slash", name="box", src="a", dest=f"{dest}/report")
    lab.fails("fetch", "special file", name="box", src="a", dest=f"{dest}/pipe")
    lab.fails("fetch", "too long", name="box", src="a", dest=f"{dest}/new/{'n' * 300}/")
    assert snapshot(dest) == before


@pytest.mark.parametrize("renames", [1, 2, 3])
def test_a_fetch_that_is_killed_while_it_merges_is_undone_by_its_watchdog(lab, dest, renames):
    lab.sh("mkdir out; echo new | tee mine out/a")
    before = snapshot(dest.parent)

    @contextmanager
    def killed_at_a_rename():
        count, me = itertools.count(), os.getpid()
        sys.addaudithook(
            lambda event, _: event == "os.rename" and os.getpid() == me and next(count) == renames and os.kill(me, 9)
        )
        yield

    with pytest.raises(ModuleDied, match="-9"):
        lab.run("fetch", name="box", src="./", dest=str(dest), around=killed_at_a_rename)
    wait_for(lambda: sorted(os.listdir(dest)) == ["mine", "out"] and snapshot(dest.parent) == before, "the undo")


def test_check_mode_moves_nothing(lab, dest):
    before = snapshot(dest)
    assert lab.ok("copy", name="box", src=str(dest), check_mode=True)["changed"]
    lab.fails("copy", "tmpfs", name="box", src=str(dest), dest="/tmp", check_mode=True)
    assert lab.ok("fetch", name="box", src="/etc", dest=str(dest), check_mode=True)["changed"]
    assert (lab.sh("ls"), snapshot(dest)) == ("", before)
