"""sandbox_fetch against archives that no honest engine would send, served by the proxy."""

import base64
import io
import json
import os
import stat
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import proxy as faults
from tests.support.images import tar_of
from tests.support.trees import contents, plant, snapshot


def file(name, text="x", **attributes):
    return name, text.encode(), attributes


def special(kind, name, target=""):
    return name, b"", {"type": kind, "linkname": target, "mode": 0o755}


def link(name, target):
    return special(tarfile.SYMTYPE, name, target)


def hard(name, target):
    return special(tarfile.LNKTYPE, name, target)


def directory(name):
    return special(tarfile.DIRTYPE, name)


def sparse(name, size):
    """Two bytes of data at the end of a hole."""
    return file(name, "hi", pax_headers={"GNU.sparse.map": f"{size - 2},2", "GNU.sparse.size": str(size)})


@pytest.fixture(params=["with tarfile's filter", "without it"])
def fetch(lab, proxy, request, monkeypatch):
    if request.param == "without it":
        monkeypatch.delattr(tarfile, "data_filter", raising=False)
    lab.sandbox()
    served = io.BytesIO()
    info = base64.b64encode(json.dumps({"mode": 1 << 31, "size": 0, "mtime": ""}).encode())
    proxy.on(
        "HEAD",
        lambda exchange: exchange.client.sendall(b"HTTP/1.1 200 OK\r\nX-Docker-Container-Path-Stat: %b\r\n\r\n" % info),
    )
    proxy.on("GET .*/archive", lambda exchange: faults.answer(200, served.getvalue())(exchange))

    def run(dest, *entries, mangle=bytes, **params):
        served.__init__(mangle(tar_of(directory("out"), *entries)))
        return lab.run("fetch", name="box", src="out/", dest=str(dest), **params)

    return run


@pytest.fixture
def dest(tmp_path):
    plant(tmp_path, {"outside/secret": "secret", "dest/mine": "mine"})
    before = snapshot(tmp_path / "outside")
    yield tmp_path / "dest"
    assert (snapshot(tmp_path / "outside"), sorted(os.listdir(tmp_path))) == (before, ["dest", "outside"])


HOSTILE = {
    "dot-dot": [file("out/../../outside/secret"), file("../outside/new")],
    "absolute": [file("{outside}/secret"), file("/out/x")],
    "another top": [file("other/x")],
    "through a link": [link("out/l", "{outside}"), file("out/l/secret"), directory("out/l/new")],
    "onto a link": [link("out/l", "../outside/secret"), file("out/l")],
    "hard link": [
        hard("out/h", "{outside}/secret"),
        hard("out/i", "out/../../outside/secret"),
        hard("out/j", "out/mine"),
    ],
    "hard link through a link": [link("out/l", "{outside}"), hard("out/h", "out/l/secret")],
    "devices": [special(kind, f"out/{kind.decode()}") for kind in (tarfile.CHRTYPE, tarfile.BLKTYPE, tarfile.FIFOTYPE)],
    "dot-dot after what may become a link": [link("out/l", "later/../mine")],
    "loop": [link("out/l", "l")],
}


@pytest.mark.versions
@pytest.mark.parametrize("attack", HOSTILE)
def test_a_hostile_entry_is_refused_and_the_rest_arrives(fetch, dest, attack):
    outside = dest.parent / "outside"
    entries = [
        (name.format(outside=outside), data, {**more, "linkname": more.get("linkname", "").format(outside=outside)})
        for name, data, more in HOSTILE[attack]
    ]
    result = fetch(dest, *entries, file("out/good", uid=4321))
    assert (result["failed"], result["files"], len(result["refused"])) == (False, 1, len(entries))
    assert contents(dest) == {"mine": "mine", "good": "x"}
    assert (dest / "good").stat().st_uid == os.geteuid()


def test_links_that_are_harmless_alone_cannot_team_up(fetch, dest):
    entries = link("out/here", "."), link("out/up", "here/.."), link("out/a/l", "../mine"), hard("out/moved", "out/a/l")
    assert sorted(each["path"] for each in fetch(dest, *entries)["refused"]) == ["moved", "up"]


def test_links_already_in_dest_are_neither_written_through_nor_built_upon(fetch, dest):
    plant(dest, {"d": ("link", "../outside"), "f": ("link", "../outside/secret"), "door": ("link", "../outside")})
    result = fetch(dest, file("out/d/secret"), file("out/f"), link("out/l", "door/secret"))
    assert [each["path"] for each in result["refused"]] == ["l"]
    assert contents(dest) == {"mine": "mine", "d/secret": "x", "f": "x", "door": ("link", "../outside")}


def test_a_sparse_file_arrives_whole(fetch, dest):
    assert fetch(dest, sparse("out/s", 5000))["bytes"] == 5000
    assert (dest / "s").read_bytes() == bytes(4998) + b"hi"


@pytest.mark.versions
@pytest.mark.parametrize(
    ("entries", "options", "reason"),
    [
        ([sparse("out/s", 10 * 2**30)], {}, "max_size"),
        ([file(f"out/{n}") for n in range(11)], {"max_files": 10}, "max_files"),
        ([file("out/" + "d/" * 20 + "f")], {"max_files": 10}, "max_files"),
        ([file("out/" + "d/" * 200 + "f")], {}, "128 directories deep"),
        ([file("out/f", pax_headers={"comment": "x" * 2**21})], {}, "headers are too large"),
        ([file("out/f", "x" * 5000)], {"mangle": lambda data: data[:3000]}, "ends early"),
        ([file("out/f")], {"mangle": lambda data: data[:1536]}, "ends early"),
        ([file("out/f")], {"mangle": lambda data: data[:1536] + b"?" * 9000}, "ends early"),
        ([], {"mangle": lambda data: bytes(1024)}, "empty"),
    ],
)
def test_an_archive_that_is_too_much_or_broken_fails_and_changes_nothing(fetch, dest, entries, options, reason):
    before = snapshot(dest.parent)
    assert reason in fetch(dest, file("out/mine", "new"), *entries, **options)["msg"]
    assert snapshot(dest.parent) == before


PATHS = st.lists(st.sampled_from(["a", "b", "..", ".", "outside"]), min_size=1, max_size=4).map("/".join)
NAMES = st.lists(st.sampled_from(["a", "b", "a", "b", ".."]), min_size=1, max_size=3).map(
    lambda parts: "/".join(["out", *parts])
)
ENTRIES = st.one_of(
    st.builds(file, NAMES, mode=st.integers(0, 0o7777)),
    st.builds(directory, NAMES),
    st.builds(link, NAMES, PATHS),
    st.builds(link, NAMES, PATHS),
    st.builds(hard, NAMES, NAMES),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=18)
@given(st.lists(st.lists(ENTRIES, max_size=6), min_size=1, max_size=3))
def test_no_series_of_fetches_reaches_outside_dest(fetch, archives):
    with tempfile.TemporaryDirectory() as scratch:
        root = plant(Path(scratch).resolve(), {"outside/a": "secret", "dest/mine": "mine"})
        dest = root / "dest"
        for entries in archives:
            before = snapshot(dest)
            assert not fetch(dest, *entries)["failed"] or snapshot(dest) == before
        assert (contents(root / "outside"), sorted(os.listdir(root))) == ({"a": "secret"}, ["dest", "outside"])
        for path in dest.rglob("*"):
            assert Path(os.path.realpath(path)).is_relative_to(dest)
            assert not path.lstat().st_mode & (stat.S_ISUID | stat.S_ISGID)
