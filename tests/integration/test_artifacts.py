"""Patterns, links and many artifacts."""

from tests.support.trees import contents, plant

ARCHIVES = r"GET /containers/\w+/archive\?path=/work"


def write(*names):
    return "".join(f"mkdir -p \"$(dirname '{name}')\"; echo -n x >'{name}'\n" for name in names)


def test_patterns_take_what_they_match_in_one_pass(lab, proxy, tmp_path):
    wanted = ["r/a.xml", "r/.b.xml", "r/x/y/ü.xml", "r/log1/all", "r/[id].tsx", "r/plain"]
    others = ["r/a.xmlx", "r/log12/all", "r/i.tsx", "a.xml"]
    artifacts = ["r/**/*.xml", "r/log?", "r/[id].*", "r/plain", {"path": "r/*.none", "optional": True}]
    result = lab.ok("run", **lab.job(write(*wanted, *others), artifacts=artifacts, dest=str(tmp_path)))
    assert (contents(tmp_path), result["files"], result["warnings"]) == (dict.fromkeys(wanted, "x"), 6, [])
    assert len(proxy.seen(ARCHIVES)) == 1


def test_a_path_that_exists_as_typed_is_no_pattern_and_no_match_is_missing(lab, tmp_path):
    job = lab.job(write("a*", "ab"), artifacts=["a*", "**/*.xml"], dest=str(tmp_path))
    lab.fails("run", "'/work/repo/**/*.xml' is missing", **job)
    assert contents(tmp_path) == {"a*": "x"}


def test_a_match_that_is_a_link_arrives_as_its_content_unless_it_leads_out(lab, tmp_path):
    links = "ln d/a d/hard.so; ln -s ../e/b d/soft.so; ln -s /etc/passwd d/out.so; ln -s none d/none.so; mkfifo d/p.so"
    job = lab.job(write("d/a", "e/b") + links, artifacts=["d/*.so"], dest=str(tmp_path))
    result = lab.ok("run", **job)
    assert contents(tmp_path) == {"d/hard.so": "x", "d/soft.so": "x"}
    assert sorted(each["path"] for each in result["refused"]) == ["d/none.so", "d/out.so", "d/p.so"]


def test_many_paths_come_in_one_archive_and_a_link_among_them_by_itself(lab, proxy, tmp_path):
    names = [f"out/{n}/f" for n in range(30)]
    job = lab.job(write(*names, "out/other") + "ln -s 0 out/link", artifacts=[*names, "out/link"], dest=str(tmp_path))
    lab.ok("run", **job)
    assert contents(tmp_path) == dict.fromkeys([*names, "out/link/f"], "x")
    assert len(proxy.seen(ARCHIVES)) <= 3


def test_many_paths_beside_a_huge_file_arrive_without_reading_it(lab, tmp_path):
    names = [f"z{n}" for n in range(9)]
    lab.ok("run", **lab.job(write(*names) + "truncate -s 2000G a", artifacts=names, dest=str(tmp_path)))
    assert contents(tmp_path) == dict.fromkeys(names, "x")


def test_the_limits_hold_for_all_artifacts_together(lab, tmp_path):
    job = lab.job(write("a/1", "a/2", "b/1", "b/2", "c"), artifacts=["a", "b", "c"], max_files=3, dest=str(tmp_path))
    assert lab.fails("run", "With the artifacts before it, 'b' has more than 3", **job)["files"] == 3
    assert sorted(contents(tmp_path)) == ["a/1", "a/2", "c"]


def test_an_absolute_link_within_an_artifact_arrives_as_a_relative_one(lab, tmp_path):
    links = "ln -s /work/repo/out/lib/a out/bin/in; ln -s /work/repo/out/../../home out/bin/away"
    lab.ok("run", **lab.job(write("out/lib/a", "out/bin/b") + links, artifacts=["out"], dest=str(tmp_path)))
    assert contents(tmp_path / "out") == {"lib/a": "x", "bin/b": "x", "bin/in": ("link", "../lib/a")}


def test_a_red_job_says_that_the_file_in_dest_is_old_and_a_link_loop_is_a_missing_artifact(lab, tmp_path):
    plant(tmp_path, {"junit.xml": "green"})
    job = lab.job("ln -s loop loop; exit 1", artifacts=["junit.xml", "loop/f"], dest=str(tmp_path))
    result = lab.fails("run", **job)
    old, loop = result["warnings"]
    assert ("is an old one" in old, loop.endswith("loop/f' is missing."), result["failures"]) == (True, True, [])


def test_an_old_file_that_matches_a_pattern_is_named_too(lab, tmp_path):
    plant(tmp_path, {"r/unit/junit.xml": "green"})
    (old,) = lab.fails("run", **lab.job("exit 1", artifacts=["r/**/*.xml"], dest=str(tmp_path)))["warnings"]
    assert "r/unit/junit.xml' is an old one" in old
