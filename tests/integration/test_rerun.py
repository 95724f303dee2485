"""A job that runs again into the same dest removes what it wrote there before, and nothing else."""

import json
import os

import pytest
import yaml

from tests.support.controller import COLLECTION, task
from tests.support.machine import wait_for
from tests.support.trees import contents, plant, snapshot


def write(*names):
    return "".join(f"mkdir -p $(dirname {name}); echo -n x >{name}; touch -d @1000000000 {name};" for name in names)


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "dest"


@pytest.fixture
def run(lab, dest):
    def run(script, **more):
        return lab.run("run", **lab.job(script, **{"name": "a", "artifacts": ["out"], "dest": str(dest), **more}))

    return run


def test_only_the_new_files_are_there_and_an_unchanged_one_is_not_touched(run, dest):
    run(write("out/old", "out/deep/old", "out/same") + "ln out/old out/hard; ln -s old out/soft")
    before = (dest / "out/same").stat()
    result = run(write("out/new", "out/same"))
    assert (result["failed"], result["warnings"]) == (False, [])
    assert sorted(os.listdir(dest / "out")) == ["new", "same"]
    assert (dest / "out/same").stat().st_ctime_ns == before.st_ctime_ns
    run(write("out/new"))
    assert contents(dest) == {"out/new": "x"}


@pytest.mark.parametrize("more", [{}, {"image": "absent:local", "pull": "never"}, {"artifacts": []}], ids=str)
def test_a_run_that_brings_nothing_leaves_nothing(run, dest, more):
    run(write("out/old"))
    assert run("false", **more)["failed"]
    assert os.listdir(dest) == []


@pytest.mark.parametrize("more", [{"check_mode": True}, {"src": "/absent"}, {"memory": "much"}], ids=str)
def test_check_mode_and_refused_options_change_nothing(run, dest, more):
    run(write("out/old"))
    before = snapshot(dest)
    run("true", **more)
    assert snapshot(dest) == before


def test_a_name_that_is_taken_changes_nothing(run, dest):
    run(write("out/old") + "false", keep="on_failure")
    before = snapshot(dest)
    assert run("true")["failure_kind"] == "input"
    assert snapshot(dest) == before


def test_a_file_that_the_user_added_or_changed_stays(run, dest):
    run(write("out/old", "out/edited"))
    plant(dest, {"out/mine": "mine", "out/edited": "y"})
    os.utime(dest / "out/edited", (1e9, 1e9))
    run("false")
    assert contents(dest) == {"out/mine": "mine", "out/edited": "y"}


@pytest.mark.parametrize("below", ["", "out"])
def test_a_file_that_another_job_has_brought_too_stays_until_both_drop_it(run, dest, below):
    other = {"name": "b", "dest": str(dest / below), "artifacts": ["f" if below else "out"]}
    run(write("out/f", "out/a"))
    run(write("out/f", "f"), **other)
    run("false")
    assert contents(dest) == {"out/f": "x"}
    run("false", **other)
    assert contents(dest) == {}


def test_a_job_whose_dest_is_its_source_never_removes_that_source(run, dest):
    plant(dest, {"out/kept": "1", "out/formatted": "2"})
    run(write("out/formatted", "out/made"), src=str(dest))
    assert run("test ! -e .sandbox-runs", src=str(dest), artifacts=[])["rc"] == 0
    assert contents(dest) == {"out/kept": "1", "out/formatted": "x"}


def test_nothing_is_removed_through_a_link(run, dest, tmp_path):
    run(write("out/old"))
    (dest / "out").rename(tmp_path / "moved")
    (dest / "out").symlink_to(tmp_path / "moved")
    run("false")
    assert contents(tmp_path / "moved") == {"old": "x"}


def test_a_file_can_take_the_place_of_the_earlier_runs_directory(run, dest):
    run(write("out/f/old"))
    assert not run(write("out/f"))["failed"]
    assert contents(dest) == {"out/f": "x"}


def test_a_sandbox_cannot_write_a_record(run, dest):
    run(write("out/old"))
    (name,) = os.listdir(dest / ".sandbox-runs")
    result = run(write(f".sandbox-runs/{name}", "out/.sandbox-runs/f", "out/new"), artifacts=["."])
    assert result["refused_count"] == 4
    assert not (dest / "out/.sandbox-runs").exists()
    assert [json.loads(line)[0] for line in (dest / ".sandbox-runs" / name).read_text().splitlines()] == [
        "out",
        "out/new",
    ]


def test_a_damaged_record_removes_nothing_outside_dest(run, dest, tmp_path):
    run(write("out/old"))
    (tmp_path / "empty").mkdir()
    (record,) = (dest / ".sandbox-runs").iterdir()
    record.write_text(f'["../empty","d"]\n["{tmp_path}/empty","d"]\n[1,[]]\n{{\n' + record.read_text())
    run("false")
    assert (tmp_path / "empty").is_dir()
    assert contents(dest) == {}


def test_without_a_name_or_a_task_only_equal_options_are_the_same_job(run, dest):
    script = "mkdir out; mktemp out/XXXXXX"
    for env in ({"A": "1"}, {"A": "1"}, {"A": "2"}):
        run(script, name=None, env=env)
    assert len(contents(dest)) == 2


def play(ansible, tasks, *flags):
    path = ansible.directory / "site.yml"
    defaults = {f"group/{COLLECTION}.sandbox": ansible.defaults}
    path.write_text(
        yaml.safe_dump([{"hosts": "all", "gather_facts": False, "module_defaults": defaults, "tasks": tasks}])
    )
    return ansible.playbook(path, "--connection", "local", *(flags or ("--inventory", "one,")))


@pytest.mark.versions
@pytest.mark.parametrize("where", [{"files_on": "controller"}, {"live": True}, {}], ids=str)
def test_an_edited_task_is_the_same_job_and_other_tasks_and_items_are_not(lab, ansible, dest, where):
    def job(name, **keywords):
        return task("run", keywords, **lab.job(write(f"out/{name}"), artifacts=["out"], dest=str(dest), **where))

    for number in "12":
        (ansible.directory / "cell.yml").write_text(yaml.safe_dump([job("{{ item }}" + number)]))
        include = {"ansible.builtin.include_tasks": "cell.yml", "loop": ["c", "d"]}
        play(
            ansible, [job("{{ item }}" + number, loop=["a", "b"]), include, job("e" + number), job("f" + number)]
        ).wait(0)
    assert sorted(contents(dest)) == [f"out/{name}2" for name in "abcdef"]


@pytest.mark.parametrize("where", [{"files_on": "controller"}, {}], ids=str)
def test_runs_of_one_task_for_the_cells_of_a_matrix_replace_only_their_own_files(lab, ansible, dest, where):
    def run_cell(cell, script):
        job = lab.job(script, artifacts=["out/{{ cell }}", "log"], dest=str(dest), **where)
        return play(ansible, [task("run", **job)], "--inventory", "one,", "--extra-vars", f"cell={cell}")

    run_cell("a", write("out/a/old", "log/a")).wait(0)
    run_cell("b", write("out/b/old", "log/b")).wait(0)
    assert sorted(contents(dest)) == ["log/b", "out/a/old", "out/b/old"]
    run_cell("a", "false").wait(2)
    assert sorted(contents(dest)) == ["out/b/old"]
    run_cell("b", "false").wait(2)
    assert os.listdir(dest) == []


@pytest.mark.versions
@pytest.mark.parametrize("way", ["include_role", "import_role", "import_tasks", "roles", "plays", "import_playbook"])
def test_each_use_of_one_task_is_a_job_of_its_own(lab, ansible, dest, way):
    script = write("out/{{ cell }}{{ number }}")
    job = task("run", **lab.job(script, artifacts=["out"], dest=str(dest), files_on="controller", **ansible.defaults))
    head, cells = {"hosts": "localhost", "gather_facts": False}, [{"vars": {"cell": each}} for each in "ab"]
    looped = {"include_role": {"name": "r"}, "vars": {"cell": "{{ item }}"}, "loop": ["a", "b"]}
    site = {
        "include_role": [{**head, "tasks": [looped]}],
        "import_role": [{**head, "tasks": [{"import_role": {"name": "r"}, **each} for each in cells]}],
        "import_tasks": [{**head, "tasks": [{"import_tasks": "roles/r/tasks/main.yml", **each} for each in cells]}],
        "roles": [{**head, "roles": [{"role": "r", **each} for each in cells]}],
        "plays": [{**head, "roles": ["r"], **each} for each in cells],
        "import_playbook": [{"import_playbook": "one.yml", **each} for each in cells],
    }
    files = {"roles/r/tasks/main.yml": [job], "one.yml": [{**head, "roles": ["r"]}], "site.yml": site[way]}
    plant(ansible.directory, {name: yaml.safe_dump(data) for name, data in files.items()})
    for number in "12":
        ansible.playbook("site.yml", "-e", f"number={number}").wait(0)
    assert sorted(contents(dest)) == ["out/a2", "out/b2"]


def test_hosts_that_share_dest_and_a_name_are_other_jobs(lab, ansible, dest):
    job = lab.job(
        write("out/{{ inventory_hostname }}"), name="a", artifacts=["out"], dest=str(dest), files_on="controller"
    )
    play(ansible, [task("run", **job)], "--inventory", "one,two", "--forks", "1").wait(0)
    assert sorted(contents(dest)) == ["out/one", "out/two"]


def test_ctrl_c_leaves_no_earlier_file_on_the_controller(lab, ansible, dest, stubborn):
    options = {"artifacts": ["out"], "dest": str(dest), "files_on": "controller"}
    play(ansible, [task("run", **lab.job(write("out/old"), **options))]).wait(0)
    running = play(ansible, [task("run", **lab.job(stubborn.shell, **options))])
    stubborn.wait_until_running()
    running.ctrl_c()
    wait_for(lambda: not os.listdir(dest) and not lab.left(), "the earlier files and the sandbox to go")


def build(lab, ansible, script, *flags, **variables):
    job = {"src": str(plant(ansible.directory / "src", {"f": ""})), "image": lab.image, "steps": [script]}
    job.update(artifacts=["out"], label_prefix=lab.prefix)
    variables = {"sandbox_docker_host": lab.options["docker_host"], **variables}
    variables.update({f"sandbox_build_{key}": value for key, value in job.items()})
    return ansible.playbook(f"{COLLECTION}.build", "-i", "one,", "-c", "local", "-e", json.dumps(variables), *flags)


def test_the_role_replaces_the_results_of_a_release_that_kept_no_record(lab, ansible, tmp_path):
    outside = plant(tmp_path / "outside", {"f": "ours"})
    earlier = {"artifacts/stale": "", "artifacts/out": ("link", outside), "job.log": "stale", ".earlier-results/f": ""}
    folder = plant(ansible.directory / "sandbox-results/one", earlier)
    build(lab, ansible, write("out/new")).wait(0)
    assert sorted(contents(folder)) == ["artifacts/out/new", "job.log"]
    assert contents(outside) == {"f": "ours"}


def test_the_role_replaces_its_log_and_its_files_but_not_the_users(lab, ansible):
    folder = ansible.directory / "sandbox-results/one"
    build(lab, ansible, write("out/old") + "echo first-run").wait(0)
    plant(folder, {"artifacts/note": ""})
    for _ in range(2):
        build(lab, ansible, "false").wait(2)
    assert sorted(contents(folder)) == ["artifacts/note", "job.log"]
    assert "first-run" not in (folder / "job.log").read_text()


@pytest.mark.parametrize(("flags", "rc"), [(["--check"], 0), ([], 2)])
def test_the_roles_own_engine_wins_and_only_check_mode_can_do_without_it(lab, ansible, tmp_path, flags, rc):
    run = build(lab, ansible, "true", *flags, sandbox_build_docker_host=f"unix://{tmp_path}/absent.sock").wait(rc)
    assert "absent.sock" in run.output


@pytest.mark.parametrize("playbook", ["status", "prune"])
def test_sandbox_docker_host_is_a_playbooks_engine(lab, ansible, playbook):
    lab.sandbox("expired", expires_in=-60)
    variables = {"sandbox_docker_host": lab.options["docker_host"], f"sandbox_{playbook}_label_prefix": lab.prefix}
    run = ansible.playbook(f"{COLLECTION}.{playbook}", "-i", "one,", "-c", "local", "-e", json.dumps(variables)).wait(0)
    assert f"{lab.prefix}-expired" in json.dumps(run.results)
