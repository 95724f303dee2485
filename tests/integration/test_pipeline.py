"""The playbook and the role that run a repository's own pipeline, under real Ansible."""

import fcntl
import json
import os
import re
import socket

import pytest

from tests.support import proxy as faults
from tests.support.controller import COLLECTION
from tests.support.machine import wait_for
from tests.support.outside import TOKEN
from tests.support.repositories import Repository
from tests.support.trees import contents, plant

pytestmark = pytest.mark.root


@pytest.fixture
def start(pipelines):
    return pipelines.start


@pytest.fixture
def summary(pipelines):
    return lambda: pipelines.summary


def statuses(summary):
    return {job["name"]: job["status"] for job in summary["jobs"]}


def test_artifacts_dotenv_caches_and_services_pass_through_the_stages(lab, start, summary, tmp_path):
    pipeline = f"""
        cache: {{key: deps, paths: [deps]}}
        build:
          stage: build
          script: [id -u >/made-by, mkdir deps out, echo cached >deps/f,
                   echo built | tee out/app >out/app.o, echo V=7 >env]
          artifacts: {{paths: [out], exclude: ["**/*.o"], reports: {{dotenv: env}}}}
        "test: a/b":
          services: [{{name: "{lab.image}", alias: "web,www",
                       entrypoint: [sh, -c], command: [httpd -f -p 8000 -h /etc]}}]
          variables: {{RELEASE: v$V}}
          script: ["until wget -q www:8000/group; do sleep 0.1; done", echo $RELEASE $(cat out/* deps/f source) >seen]
          after_script: [echo $CI_JOB_STATUS >>seen, exit 1]
          artifacts: {{paths: [seen]}}
    """
    plant(tmp_path, {"app/source": "source", "results/mine": "kept", "results/.part": "kept"})
    run = start(pipeline).wait(rc=0)
    assert (summary()["status"], statuses(summary())) == ("passed", {"build": "passed", "test: a/b": "passed"})
    files = contents(tmp_path / "results")
    assert files["test: a%2Fb/artifacts/seen"] == "v7 built cached source\nsuccess\n"
    assert "\n$ id -u >/made-by\n" in files["build/job.log"]
    assert (files["mine"], files[".part"], lab.left()) == ("kept", "kept", [])
    assert re.search(r"^build +\| \$ mkdir deps out", run.output, re.M), run.output


def test_a_failure_lets_its_siblings_finish_and_holds_back_what_needs_it(lab, pipelines, start, summary, tmp_path):
    pipeline = """
        cell: {stage: build, parallel: {matrix: [{N: [0, 3]}]}, script: [touch f, exit $N],
               artifacts: {paths: [f]}, retry: 1}
        may fail: {stage: build, script: exit 4, allow_failure: {exit_codes: 4}}
        container: {stage: build, script: docker build ., allow_failure: true}
        by hand: {stage: build, script: "true", when: manual}
        deploy: {stage: deploy, script: "true"}
        independent: {stage: deploy, script: test -e f, needs: ["cell: [0]", may fail]}
        clean up: {stage: deploy, script: "true", when: on_failure}
    """
    run = start(pipeline).wait(rc=2)
    assert statuses(summary()) == {
        "cell: [0]": "passed",
        "cell: [3]": "failed",
        "may fail": "allowed_failure",
        "container": "unsupported",
        "by hand": "manual",
        "deploy": "skipped",
        "independent": "passed",
        "clean up": "passed",
    }, run.output
    failed = summary()["jobs"][1]
    assert summary()["status"] == "failed"
    assert failed["failure_kind"] == "step"
    assert failed["host"] == "one"
    assert "code 3" in failed["msg"]
    files = contents(tmp_path / "results")
    assert (files["cell: [3]/job.log"].count("began at"), files["cell: [0]/job.log"].count("began at")) == (2, 1)
    assert "cell: [3]/artifacts/f" not in files
    assert lab.left() == []

    start(pipeline, jobs="by hand").wait(rc=0)
    assert [name for name, status in statuses(summary()).items() if status != "skipped"] == ["by hand"]
    assert sorted(pipelines.files()) == ["allow.json", "by hand/job.log", "index.html", "junit.xml", "summary.json"]
    assert summary()["partial"]


@pytest.mark.parametrize(
    ("pipeline", "status"),
    [
        ("include: [https://example.org/ci.yml]\na: {script: x, when: manual}", "unsupported"),
        ("a: {script: x, only: [tags]}", "skipped"),
        ("a: {script: x, when: manual, allow_failure: false}", "manual"),
    ],
)
def test_a_pipeline_that_has_not_run_in_full_is_not_green(start, summary, pipeline, status):
    assert (start(pipeline).wait().rc, summary()["status"]) == (2, status)


@pytest.mark.parametrize("way", ["role", "limit"])
def test_the_role_and_a_limit_run_the_jobs_on_the_plays_own_hosts(start, summary, tmp_path, way):
    play = [{"hosts": "one,two", "gather_facts": False, "roles": [f"{COLLECTION}.sandbox_pipeline"]}]
    plant(tmp_path, {"play.yml": json.dumps(play)})
    flags, how = ((), {"playbook": tmp_path / "play.yml"}) if way == "role" else (("--limit", "one,two"), {})
    start(
        "a: {parallel: 2, script: 'true'}\nb: {stage: deploy, script: 'true'}", *flags, hosts="one,two,three", **how
    ).wait(rc=0)
    assert [(job["status"], job["host"]) for job in summary()["jobs"]] == [
        ("passed", host) for host in ("one", "two", "one")
    ]


def test_jobs_run_side_by_side_on_one_host_and_ctrl_c_ends_them_all(lab, start, summary, stubborn):
    run = start(json.dumps({"a": {"parallel": 2, "script": stubborn.shell}}), slots=2)
    stubborn.wait_until_running(copies=2)
    assert "Another pipeline is writing to" in start("a: {script: 'true'}").wait(rc=2).output
    run.ctrl_c()
    stubborn.wait_until_gone()
    wait_for(lambda: not lab.left(), "both sandboxes to go")
    assert run.wait().rc != 0
    assert summary()["status"] == "failed"
    start("a: {script: 'true'}").wait(rc=0)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        pytest.param({"host_root": False}, "sandbox_pipeline_host_root=true", marks=pytest.mark.host_root),
        ({"job": "a"}, "Unknown variable sandbox_pipeline_job. Is it sandbox_pipeline_jobs?"),
        ({"src": None, "repo": "./app"}, "For a directory, use sandbox_pipeline_src"),
        ({"options": {"memory": "lots"}}, "sandbox_pipeline_options: memory must be"),
        ({"options": {"memroy": "1G"}}, "sandbox_run has no option memroy"),
        ({"src": None, "repo": "http://git.test/a.git", "version": ""}, "sandbox_pipeline_version is empty"),
        ({"config": " "}, "sandbox_pipeline_config is empty"),
        ({"file": ""}, "sandbox_pipeline_file is empty"),
        ({"src": None, "repo": "http://git.test/a.git", "ref": "side"}, "Set sandbox_pipeline_version."),
        ({"src": None, "repo": "http://git.test/a.git", "target": "main"}, "Set sandbox_pipeline_version."),
        ({"ref": "refs/merge-requests/7/head"}, "sandbox_pipeline_ref must be the name of a branch or a tag"),
        ({"slots": 0}, "sandbox_pipeline_slots must be a number"),
        ({"secrets": [{"name": "A"}]}, "must have name and value"),
        ({"retry": True}, "has no run to retry"),
        ({"hosts": "absent"}, "The inventory has no host"),
    ],
)
def test_the_operators_mistake_is_refused_before_anything_changes(lab, start, tmp_path, variables, words):
    assert words in start("a: {script: 'true'}", **variables).wait(rc=2).output
    assert not (tmp_path / "results").exists()
    assert lab.left() == []


def test_a_job_name_that_a_space_has_cut_gets_a_hint(start):
    output = start("build: {script: x}\nunit test: {script: x}", jobs="unit").wait(rc=2).output
    assert "this pipeline has 'build', 'unit test'. After -e, a space ends the value" in output


@pytest.mark.versions
def test_a_strategy_that_lets_the_hosts_drift_apart_is_refused(start, tmp_path):
    play = [{"hosts": "all", "gather_facts": False, "strategy": "free", "roles": [f"{COLLECTION}.sandbox_pipeline"]}]
    plant(tmp_path, {"play.yml": json.dumps(play)})
    assert "needs the strategy linear" in start("a: {script: x}", playbook=tmp_path / "play.yml").wait(rc=2).output


def test_a_limit_on_an_empty_inventory_does_not_pass(start):
    run = start("a: {script: 'true'}", "--limit", "one", hosts="absent").wait()  # Ansible's versions differ in rc.
    assert run.rc > 0
    assert "The inventory has no host" in run.output


def test_a_broken_file_is_a_result_with_its_line(start, summary):
    words = ".gitlab-ci.yml, line 2: The job 'b' has no script"
    assert words in start("a: {script: 'true'}\nb: {}").wait(rc=2).output
    assert (summary()["status"], summary()["failure_kind"]) == ("failed", "input")
    assert words in summary()["msg"]


@pytest.mark.parametrize("path", ["a/artifacts/mine", "summary.json", "junit.xml", "allow.json"])
def test_what_no_pipeline_made_in_dest_is_not_written_over(start, tmp_path, path):
    mine = {path: '{"jobs": [{"name": "a", "status": "ok"}]}'}
    plant(tmp_path / "results", mine)
    assert "no pipeline made it" in start("a: {script: 'true'}").wait(rc=2).output
    assert contents(tmp_path / "results") == mine


def test_the_source_does_not_choose_dest(start, tmp_path):
    plant(tmp_path, {"app/out": ("link", tmp_path)})
    assert "a link in the source" in start("a: {script: 'true'}", dest=str(tmp_path / "app/out/x")).wait(rc=2).output


def test_check_mode_lists_each_job_and_what_is_left_out_and_creates_no_dest(lab, start, tmp_path):
    pipeline = """
        a: {script: x}
        b: {script: x, needs: [a], tags: [windows]}
        c: {script: x, rules: [{if: $CI_COMMIT_TAG}]}
    """
    output = start(pipeline, "--check").wait(rc=0).output
    assert re.search(rf"^a +test +on_success +{lab.image} +-$", output, re.M), output
    assert re.search(r"^b +test +unsupported .* a\nb: Its tag 'windows'", output, re.M), output
    assert re.search(r"^Left out: c: .*line 4.*CI_COMMIT_TAG", output, re.M), output
    assert not (tmp_path / "results").exists()


@pytest.mark.versions
def test_check_mode_on_the_play_runs_nothing_and_keeps_the_last_results(start, tmp_path):
    start("a: {script: 'true'}").wait(rc=0)
    before = contents(tmp_path / "results")
    play = [{"hosts": "all", "gather_facts": False, "check_mode": True, "roles": [f"{COLLECTION}.sandbox_pipeline"]}]
    plant(tmp_path, {"play.yml": json.dumps(play)})
    output = start("a: {script: exit 1}", playbook=tmp_path / "play.yml").wait(rc=0).output
    assert re.search(r"^a +test +on_success", output, re.M), output
    assert "The pipeline passed" not in output
    assert contents(tmp_path / "results") == before


def test_check_mode_lists_whole_names_and_says_when_the_rules_leave_no_job(start):
    name = "test: a name that is too long for the table of results"
    pipeline = json.dumps({name: {"script": "x", "rules": [{"if": "$CI_COMMIT_REF_PROTECTED == 'true'"}]}})
    assert "rules leave no job" in start(pipeline, "--check").wait(rc=0).output
    assert name in start(pipeline, "--check", variables={"CI_COMMIT_REF_PROTECTED": "true"}).wait(rc=0).output


def test_a_named_job_that_is_skipped_and_an_earlier_pass_are_not_green(start, summary, tmp_path):
    pipeline = "a: {script: 'true'}\nok: {script: x, when: manual}\nb: {script: x, needs: [a, ok]}"
    start(pipeline).wait(rc=0)
    passed = (tmp_path / "results/summary.json").read_text()
    for mistake in ({"options": {"timeout": "banana"}}, {"job": "a"}, {"version": "{{ undefined }}"}):
        start(pipeline, **mistake).wait(rc=2)
        assert summary()["status"] == "failed"
        plant(tmp_path, {"results/summary.json": passed})
    start("broken: [").wait(rc=2)
    assert (summary()["status"], set(statuses(summary()).values())) == ("failed", {"skipped"})
    start(pipeline, jobs="b").wait(rc=2)
    assert (summary()["status"], statuses(summary())["a"]) == ("skipped", "passed")


def test_no_retry_hides_a_teardown_that_was_not_verified(lab, start, summary, proxy, tmp_path):
    def after_the_command(exchange):
        proxy.on("GET /networks", faults.refuse(500))
        exchange.forward()

    proxy.on("POST /exec/.*/start", after_the_command)
    start("a: {script: 'true', retry: 1}", options={"docker_host": proxy.url, "api_timeout": 3}).wait(rc=2)
    attempts = contents(tmp_path / "results")["a/job.log"].count("began at")
    assert (summary()["status"], attempts) == ("failed", 1)


@pytest.mark.xdist_group("causes")
def test_the_login_of_any_host_keeps_submodules_out(lab, ansible, outside, tmp_path):
    pipeline = "a: {script: x, variables: {GIT_SUBMODULE_STRATEGY: normal}, image: busybox}"
    Repository(outside.site / f"{lab.prefix}.git").commit({".gitlab-ci.yml": pipeline})
    logins = {"one": {}, "two": {"credentials": [{"host": "git.test", "token": TOKEN}]}}
    hosts = {name: {"sandbox_pipeline_options": {**lab.options, **login}} for name, login in logins.items()}
    plant(tmp_path, {"hosts.json": json.dumps({"all": {"hosts": hosts}})})
    given = f"sandbox_pipeline_repo=http://git.test/{lab.prefix}.git sandbox_pipeline_host_root=true"
    run = ansible.playbook(f"{COLLECTION}.pipeline", "-i", tmp_path / "hosts.json", "-c", "local", "-e", given)
    assert "It asks for submodules" in run.wait(rc=2).output


@pytest.mark.parametrize("is_from_here", [False, True])
def test_a_claim_holds_from_another_machine_but_not_once_its_directory_is_gone(start, tmp_path, is_from_here):
    machine = socket.gethostname() if is_from_here else "elsewhere.test"
    plant(tmp_path, {"results/.pipeline-running": f"{machine}\n{os.getpid()}\n{tmp_path}/gone"})
    output = start("a: {script: 'true'}").wait(rc=0 if is_from_here else 2).output
    assert ("If that run has ended, delete" in output) != is_from_here


def test_a_dest_that_stays_locked_is_refused(start, tmp_path):
    held = os.open(plant(tmp_path / "results", {"mine": "kept"}), os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    output = start("a: {script: 'true'}").wait(rc=2).output
    os.close(held)
    assert "Another program keeps" in output
    assert contents(tmp_path / "results") == {"mine": "kept"}


def test_a_job_that_is_named_like_a_host_is_still_judged_and_its_cause_is_shown(start, summary):
    run = start("a: {script: cat absent}", hosts="job.a,job.a.0").wait(rc=2)
    assert statuses(summary()) == {"a": "failed"}
    assert re.search(r"^a: Step 1 .*\n(  .*\n)*  \w+\| cat: .*absent", run.output, re.M), run.output


def test_a_jobs_name_does_not_choose_how_its_host_is_reached(start, tmp_path):
    group = """ansible_connection={{ {'one': 'local'}[inventory_hostname] }}\nansible_user={{ login }}"""
    plant(tmp_path, {"hosts": f"one login=root\n[all:vars]\n{group}\n"})
    start("a: {script: 'true'}", hosts=str(tmp_path / "hosts")).wait(rc=0)


@pytest.mark.versions
@pytest.mark.xdist_group("causes")
def test_a_hostile_repository_gets_nothing_but_its_commands(lab, ansible, pipelines, start, summary, outside, tmp_path):
    marker = tmp_path / "marker"
    template = f"{{{{ lookup('pipe', 'touch {marker}') }}}}"
    junit = "<testsuite><testcase name='{{ 6 * 7 }}'><failure/></testcase></testsuite>"
    script = [
        "env >env.txt; cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes >limit || true",
        "! wget -qO- http://git.test/hello || exit 1; test ! -e cached/secret; mkdir -p cached; touch cached/poison",
        f'echo "{junit}" >junit.xml; echo "NEXT=$V" >dotenv; ln -s /etc/passwd leak; echo "$V"',
    ]
    name = f"a/../../$HOME/{template}"[:250]
    pipeline = {
        "variables": {
            "V": template,
            "KUBERNETES_MEMORY_LIMIT": "9Gi",
            "DOCKER_HOST": "unix:///x",
            "LEAK": "$TOKEN$password",
        },
        name: {
            "stage": "build",
            "script": script,
            "timeout": "9 days",
            "cache": [{"key": key, "paths": ["cached"]} for key in ("theirs", "../theirs", template)],
            "artifacts": {
                "paths": ["env.txt", "limit", "leak*", "../home", template],
                "reports": {"junit": "junit.xml", "dotenv": "dotenv"},
            },
        },
        "summary.json": {"script": ['echo "$NEXT"', f"# {template}", "exit 1"], "allow_failure": True},
        "submodules": {"script": "x", "variables": {"GIT_SUBMODULE_STRATEGY": "normal"}, "allow_failure": True},
        "other image": {"script": "x", "image": template, "allow_failure": True},
    }
    repository = Repository(outside.site / f"{lab.prefix}.git")
    commit = repository.commit({".gitlab-ci.yml": json.dumps(pipeline)})
    lab.ok(
        "run",
        **lab.job("mkdir cached; touch cached/secret", cache=[{"key": "theirs", "paths": ["cached"], "save": True}]),
    )
    before, ansible.environment["TOKEN"] = lab.left(), "of-the-controller"
    options = {"memory": "64m", "timeout": 200, "proxy_ca_path": str(outside.site / "ca.pem")}
    plant(tmp_path, {"vault.json": json.dumps({"password": "of-the-play", "token": TOKEN.replace("%", "%25")})})
    url = f"https://ci:{{{{ token }}}}@git.test/private/{lab.prefix}.git"
    run = start(None, "-vvv", "-e", f"@{tmp_path}/vault.json", repo=url, options=options).wait(rc=0)

    assert list(statuses(summary()).values()) == ["passed", "allowed_failure", "unsupported", "unsupported"], run.output
    assert summary()["commit"] == commit
    assert summary()["jobs"][0]["name"] == name
    assert not marker.exists()
    assert lab.left() == before
    files = {path.rpartition("/")[2]: text for path, text in pipelines.files().items()}
    reports = ["allow.json", "index.html", "junit.xml", "summary.json"]
    assert sorted(files) == sorted(["dotenv", "env.txt", "job.log", "limit", *reports])
    assert f"\nV={template}\n" in "\n" + files["env.txt"]
    assert files["limit"] == f"{64 * 2**20}\n"
    assert "CI_COMMIT_BRANCH=trunk\n" in files["env.txt"]
    assert "CI_DEFAULT_BRANCH=trunk\n" in files["env.txt"]
    assert f"| {template}" in summary()["jobs"][1]["msg"]
    assert "{{ 6 * 7 }}" in files["index.html"]
    assert re.findall("s3cr3t|of-the-controller|of-the-play", run.output + json.dumps(files)) == []
    assert sorted(each.name for each in tmp_path.iterdir()) == ["controller", "results", "vault.json"]


def test_only_a_trusted_pipeline_saves_a_cache_for_later_ones(lab, start, tmp_path):
    pipeline = "a: {script: echo $RUN >>c, cache: {paths: [c]}, artifacts: {paths: [c]}}"
    for number, trusted in enumerate(["no", "yes", "no"], 1):
        start(pipeline, trusted=trusted, variables={"RUN": number}).wait(rc=0)
    assert (tmp_path / "results/a/artifacts/c").read_text() == "2\n3\n"


@pytest.mark.versions
def test_the_lookup_returns_plain_jobs_whose_text_is_never_a_template(lab, ansible, tmp_path):
    plant(tmp_path, {".gitlab-ci.yml": "'{{ 6 * 7 }}': {script: 'echo {{ 6 * 7 }} $V', only: [tags]}"})
    given = f"'{tmp_path}', {{'CI_COMMIT_TAG': 'v1', 'V': 1}}, image='{lab.image}'"
    tasks = [
        {"ansible.builtin.set_fact": {"jobs": f"{{{{ query('{COLLECTION}.gitlab_jobs', {given}) }}}}"}},
        {f"{COLLECTION}.sandbox_run": {"extra_options": "{{ jobs[0].options }}"}},
    ]
    listed, ran = ansible.play(tasks).wait(rc=0).results
    assert listed["ansible_facts"]["jobs"][0]["name"] == "{{ 6 * 7 }}"
    assert ran["steps"][0]["stdout"].splitlines()[-1] == "{{ 6 * 7 }} 1"
