"""How a pipeline's jobs are placed, what passes between them, and what the run leaves in dest."""

import json
import re
from xml.etree import ElementTree

import pytest

from tests.support import proxy as faults
from tests.support.machine import wait_for
from tests.support.proxy import Proxy
from tests.support.trees import plant

pytestmark = pytest.mark.root


def overlap(jobs):
    """The most jobs that ran at one time."""
    spans = [(job["started"], job["started"] + job["duration"]) for job in jobs]
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


def test_an_artifact_reaches_the_next_job_with_its_links_and_only_the_copy_in_dest_is_made_safe(pipelines):
    pipeline = """
        make:
          stage: build
          script: [mkdir -p v/bin v/empty node_modules, ln -s /bin/sh v/bin/python, ln -s ../../../../bin/sh v/bin/up,
                   ln -s v named, echo x >a, ln a v/hard, chmod 4775 a, touch node_modules/m, touch -d @86400 a]
          artifacts: {paths: [v, named, node_modules]}
        use:
          script: ['[ $(readlink v/bin/python) = /bin/sh ]', test -x v/bin/up, '[ $(readlink named) = v ]',
                   '[ "$(stat -c "%a %Y" v/hard)" = "4775 86400" ]', test -d v/empty,
                   test -e node_modules/m, test ! -e node_modules/own]
    """
    plant(pipelines.app, {"node_modules/own": ""})
    pipelines.start(pipeline, options={"exclude": ["node_modules"]}).wait(rc=0)
    assert list((pipelines.dest / "make/artifacts/v/bin").iterdir()) == []
    assert (pipelines.dest / "make/artifacts/v/hard").stat().st_mode & 0o7777 == 0o755


def test_exclude_is_not_recursive_and_untracked_leaves_the_source_out(pipelines):
    pipeline = """
        .make: {script: [mkdir -p out/sub, touch out/a out/sub/a]}
        a: {extends: .make, artifacts: {paths: [out/], exclude: ["out/*"]}}
        b: {extends: .make, artifacts: {untracked: true}}
    """
    pipelines.start(pipeline).wait(rc=0)
    artifacts = sorted(name for name in pipelines.files() if "/artifacts/" in name)
    assert artifacts == ["a/artifacts/out/sub/a", "b/artifacts/out/a", "b/artifacts/out/sub/a"]


def test_a_job_that_is_not_root_owns_its_source_and_its_artifacts(pipelines):
    pipeline = f"""
        make: {{stage: build, script: [mkdir -p deep/er, touch deep/er/{"f" * 120}],
                artifacts: {{paths: [deep/er/f*]}}}}
        use: {{script: ['[ -z "$(find . ! -user 1234)" ]', touch deep/new deep/er/f*]}}
    """
    pipelines.start(pipeline, options={"user": "1234:1234"}).wait(rc=0)


def test_only_the_attempt_that_counts_hands_anything_on(pipelines):
    pipeline = """
        flaky:
          stage: build
          retry: 1
          script: |
            [ $CI_JOB_RETRY_COUNT = 0 ] || exit 0
            touch stale; echo V=stale >env; echo "<testcase name='t'><failure/></testcase>" >junit.xml; exit 1
          artifacts: {when: always, paths: [stale], reports: {dotenv: env, junit: junit.xml}}
        next: {script: ['[ ! -e stale ]', '[ -z "$V" ]']}
    """
    pipelines.start(pipeline).wait(rc=0)
    assert pipelines.log("flaky").count("began at") == 2
    assert pipelines.jobs["flaky"]["tests"] is None
    assert [name for name in pipelines.files() if "/artifacts/" in name] == []


def test_an_earlier_jobs_dotenv_can_choose_the_image(lab, pipelines):
    pipeline = f"""
        pick: {{stage: build, script: echo PICK={lab.image} >env, artifacts: {{reports: {{dotenv: env}}}}}}
        use: {{image: $PICK, script: "true"}}
    """
    pipelines.start(pipeline).wait(rc=0)
    assert pipelines.statuses == {"pick": "passed", "use": "passed"}


def test_artifacts_past_max_size_fail_the_job(pipelines):
    pipelines.start("a: {script: truncate -s 9G f, artifacts: {paths: [f]}}", options={"disk": "10G"}).wait(rc=2)
    assert pipelines.jobs["a"]["failure_kind"] == "artifact"
    assert "(max_size)" in pipelines.jobs["a"]["msg"]


def test_a_cache_with_policy_push_is_not_restored_and_keeps_all_its_paths(pipelines):
    paths = [f"d{number}" for number in range(21)]
    pipeline = {
        "save": {"stage": "build", "script": f"touch {' '.join(paths)}", "cache": {"paths": paths}},
        "pull": {"script": "test -e d20", "cache": {"paths": paths, "policy": "pull"}},
        "push": {"script": "test ! -e d0", "cache": {"paths": paths, "policy": "push"}},
    }
    pipelines.start(json.dumps(pipeline), trusted=True).wait(rc=0)
    pipelines.start(json.dumps({name: pipeline[name] for name in ("pull", "push")})).wait(rc=0)


def test_a_timeout_names_the_operators_cap(pipelines):
    pipelines.start("a: {script: sleep 999, timeout: 3h}", options={"timeout": 5}).wait(rc=2)
    assert "raise timeout in sandbox_pipeline_options" in pipelines.jobs["a"]["msg"]


def test_a_job_starts_when_its_own_needs_have_ended_and_the_summary_is_true_meanwhile(pipelines, stubborn):
    pipeline = {
        "slow": {"stage": "build", "script": stubborn.shell},
        "quick": {"stage": "build", "script": "true"},
        "next": {"script": "true", "needs": ["quick"]},
        "last": {"stage": "deploy", "script": "true"},
    }
    run = pipelines.start(json.dumps(pipeline), slots=2)
    midway = {"slow": "running", "quick": "passed", "next": "passed", "last": "pending"}
    wait_for(lambda: pipelines.statuses == midway, "the jobs that do not need the slow one")
    assert pipelines.summary["status"] == "running"
    run.ctrl_c()
    run.wait()
    assert pipelines.statuses == {**midway, "slow": "failed", "last": "skipped"}
    assert pipelines.summary["failure_kind"] == "interrupted"


@pytest.mark.parametrize(("forks", "slots"), [(1, 2), (20, 1)])
def test_each_host_runs_as_many_jobs_as_it_has_slots_whatever_the_forks(pipelines, forks, slots):
    pipelines.start("a: {script: sleep 1, parallel: 4}", "--forks", forks, hosts="one,two", slots=slots).wait(rc=0)
    by_host = {host: [job for job in pipelines.jobs.values() if job["host"] == host] for host in ("one", "two")}
    assert {host: overlap(jobs) for host, jobs in by_host.items()} == {"one": slots, "two": slots}


def test_by_default_a_host_runs_no_more_jobs_than_its_memory_holds(lab, pipelines):
    most = lab.client.info()["MemTotal"] * 3 // 4
    pipelines.start("a: {script: sleep 1, parallel: 2}", options={"memory": most}).wait(rc=0)
    assert overlap(pipelines.jobs.values()) == 1


def test_a_cache_follows_its_jobs_from_host_to_host_and_leaves_no_volume(lab, pipelines):
    pipeline = """
        cache: {paths: [deps]}
        install: {stage: build, script: touch deps, tags: [big]}
        test: {script: test -e deps, tags: [small]}
    """
    options = {**lab.options, "image": lab.image}
    other = {**options, "label_prefix": f"{lab.prefix}b"}  # It sees none of the first host's volumes.
    hosts = pipelines.inventory(one={"tags": "small", "options": options}, two={"tags": ["big"], "options": other})
    pipelines.start(pipeline, "--forks", 1, hosts=hosts, options=None).wait(rc=0)
    assert [job["host"] for job in pipelines.jobs.values()] == ["two", "one"]
    assert lab.left() == []


def test_an_engine_that_is_down_from_the_start_is_only_a_warning(lab, pipelines, sockets):
    options = {**lab.options, "image": lab.image}
    down = {**options, "docker_host": f"unix://{sockets}/absent"}
    hosts = pipelines.inventory(down={"options": down}, up={"options": options})
    run = pipelines.start("a: {script: 'true', parallel: 2}", hosts=hosts, options=None).wait(rc=0)
    assert [job["host"] for job in pipelines.jobs.values()] == ["up", "up"]
    assert "The host down gets no job" in run.output


def test_with_every_engine_down_the_failure_is_the_infrastructures(pipelines, sockets):
    pipelines.start("a: {script: 'true'}", options={"docker_host": f"unix://{sockets}/absent"}).wait(rc=2)
    assert pipelines.summary["failure_kind"] == "infrastructure"


def test_a_job_that_a_host_cannot_begin_moves_to_another(lab, pipelines, sockets):
    options = {**lab.options, "image": lab.image}
    with Proxy(sockets / "proxy.sock", lab.engine.socket) as proxy:
        rule = proxy.on("POST /volumes/create", faults.refuse(500))
        hosts = pipelines.inventory(bad={"options": {**options, "docker_host": proxy.url}}, good={"options": options})
        pipelines.start("a: {script: 'true'}", hosts=hosts, options=None).wait(rc=0)
    assert (rule.hits, pipelines.jobs["a"]["host"]) == (1, "good")


def test_the_default_engine_is_sandbox_docker_host(lab, pipelines):
    options = {"image": lab.image, "label_prefix": lab.prefix}
    given = json.dumps({"sandbox_docker_host": lab.engine.url, "sandbox_pipeline_options": options})
    pipelines.start("a: {script: 'true'}", "-e", given, options=None).wait(rc=0)


def test_an_empty_allow_means_no_network(pipelines):
    pipelines.start("a: {script: '[ -z \"$http_proxy\" ]'}", options={"allow": []}).wait(rc=0)


def test_skip_accepts_jobs_and_includes_as_not_run(pipelines):
    pipeline = """
        include: [{template: Jobs/SAST.gitlab-ci.yml}]
        build windows: {stage: build, script: x, tags: [windows]}
        test: {script: "true", needs: [build windows]}
    """
    pipelines.start(pipeline, skip=["* windows", "Jobs/*", "typo"]).wait(rc=0)
    assert pipelines.summary["warnings"] == ["'typo' in sandbox_pipeline_skip matches no job or include."]
    assert [name for name, status in pipelines.statuses.items() if status != "skipped"] == ["test"]
    assert pipelines.summary["partial"]


def test_retry_runs_only_what_did_not_pass_on_the_same_tree_with_its_artifacts_and_caches(pipelines, stubborn):
    pipeline = """
        build: {stage: build, script: [touch built deps, echo V=7 >env], cache: {paths: [deps]},
                artifacts: {paths: [built], reports: {dotenv: env}}}
        other: {script: "true"}
        test: {script: [test -e built -a -e deps -a ! -e edited -a $V = 7, sleep 6], cache: {paths: [deps]}}
        deploy: {stage: deploy, script: "true"}
    """
    pipelines.start(pipeline, options={"timeout": 5}).wait(rc=2)
    before = pipelines.jobs
    plant(pipelines.app, {"edited": ""})
    pipelines.start(pipeline, retry=True).wait(rc=0)
    assert [name for name, job in pipelines.jobs.items() if job != before[name]] == ["test", "deploy"]
    assert {"build/artifacts/built", "other/job.log"} <= pipelines.files().keys()
    assert "had another value for trusted" in pipelines.start(pipeline, retry=True, trusted=True).wait(rc=2).output


def test_a_refused_retry_leaves_the_failed_runs_results(pipelines):
    pipelines.start("a: {script: 'false'}").wait(rc=2)
    before = pipelines.files()
    output = pipelines.start(None, src=str(pipelines.app), retry=True, ref="side").wait(rc=2).output
    assert "had another ref: none." in output
    assert pipelines.files() == before


def test_a_retry_repeats_a_job_whose_artifacts_did_not_reach_dest(pipelines):
    run = pipelines.start("build: {script: [sleep 5, touch built], artifacts: {paths: [built]}}")
    wait_for(lambda: (pipelines.dest / "build").exists(), "the job to start")
    (pipelines.dest / "build/artifacts").symlink_to("elsewhere")
    assert "The artifacts of 'build' are not in dest" in run.wait(rc=2).output
    (pipelines.dest / "build/artifacts").unlink()
    pipelines.start(None, src=str(pipelines.app), retry=True).wait(rc=0)
    assert "build/artifacts/built" in pipelines.files()


def test_a_dotenv_report_of_too_many_files_fails_its_job_and_is_never_cut(pipelines):
    script = "for n in $(seq 21); do echo V$n=1 >$n.env; done"
    pipelines.start(f"a: {{script: '{script}', artifacts: {{reports: {{dotenv: '*.env'}}}}}}").wait(rc=2)
    assert "has 21 files, and at most 20 are read" in pipelines.jobs["a"]["msg"]


def test_a_rerun_removes_the_last_runs_files_and_keeps_the_users_own(pipelines):
    pipelines.start("a: {script: touch old edited, artifacts: {paths: [old, edited]}}\nb: {script: 'true'}").wait(rc=0)
    plant(pipelines.dest, {"a/artifacts/edited": "mine", "b/notes": "mine"})
    pipelines.start("a: {script: touch new, artifacts: {paths: [new]}}").wait(rc=0)
    in_folders = sorted(name for name in pipelines.files() if "/" in name)
    assert in_folders == ["a/artifacts/edited", "a/artifacts/new", "a/job.log", "b/notes"]


@pytest.mark.xdist_group("causes")
def test_a_refused_host_ends_the_screen_and_allow_json_has_only_those_reached(pipelines, outside):
    pipeline = "a: {script: [wget -qO- files.test/hello, wget -qO- unlisted.test/hello]}"
    output = pipelines.start(pipeline, options={"allow": ["files.test", "git.test"]}).wait(rc=2).output
    assert re.search(r"^a: Step 1 .*\n(  .*\n)*  The allow-list refused unlisted.test:80.\n(?!  )", output, re.M), (
        output
    )
    assert "The allow-list refused unlisted.test." in output.partition("fatal:")[2]
    assert json.loads(pipelines.files()["allow.json"]) == {"sandbox_pipeline_allow": ["files.test"]}
    pipelines.start("a: {script: wget -qO- files.test/hello}", "-e", f"@{pipelines.dest}/allow.json").wait(rc=0)


def test_failed_tests_are_named_on_the_screen_in_the_summary_and_in_junit_xml(pipelines):
    cases = "<testcase name='good'/><testcase classname='m' name='bad'><failure message='why'/></testcase>"
    plant(pipelines.app, {"r.xml": f"<testsuite>{cases}</testsuite>"})
    name = "a job with a name that is longer than most"
    pipeline = {name: {"script": "false", "artifacts": {"reports": {"junit": "r.xml"}}}, "b": {"script": "true"}}
    output = pipelines.start(json.dumps(pipeline)).wait(rc=2).output
    assert re.search(rf"^{name} +test +failed(.*\n)+  failed: m.bad: why$", output, re.M), output
    assert (output.count("TASK ["), output.count("(2 of 2 done)")) == (3, 1)
    assert pipelines.jobs[name]["tests"]["failures"] == [{"name": "m.bad", "message": "why"}]
    found = ElementTree.parse(pipelines.dest / "junit.xml").iter("testcase")
    assert {case.get("name"): [each.tag for each in case] for case in found} == {name: ["failure"], "b": []}


def test_retry_runs_a_passed_job_again_once_it_gets_what_was_skipped(pipelines):
    pipeline = "build: {stage: build, script: touch f, artifacts: {paths: [f]}}\ntest: {script: test ! -e f}"
    pipelines.start(pipeline, skip="build").wait(rc=0)
    pipelines.start(pipeline, retry=True).wait(rc=2)
    assert pipelines.statuses == {"build": "passed", "test": "failed"}


def test_retry_of_a_run_that_has_passed_stands_only_for_the_same_request(pipelines):
    pipelines.start("a: {script: 'true'}").wait(rc=0)
    before = pipelines.summary
    output = pipelines.start("a: {script: 'true'}", retry=True).wait(rc=0).output
    assert pipelines.summary == before
    assert "has seen no later change" in " ".join(output.split())
    pipelines.start("a: {script: 'true'}", retry=True, variables={"STRICT": 1}).wait(rc=2)
    assert (pipelines.summary["status"], pipelines.summary["failure_kind"]) == ("failed", "input")


def test_a_link_in_place_of_the_store_is_not_followed(pipelines, tmp_path):
    plant(tmp_path, {"mine/run.json": "kept", "results/.pipeline": ("link", tmp_path / "mine")})
    assert "is in the way" in pipelines.start("a: {script: 'true'}").wait(rc=2).output
    assert (tmp_path / "mine/run.json").read_text() == "kept"


def test_a_job_that_may_fail_is_not_excused_if_the_engine_never_ran_it(pipelines, proxy):
    proxy.on("POST /volumes/create", faults.refuse(500))
    pipelines.start("a: {script: 'true', allow_failure: true}").wait(rc=2)
    assert pipelines.summary["failure_kind"] == "infrastructure"


def test_the_rules_see_the_files_that_exclude_keeps_from_the_jobs(pipelines):
    plant(pipelines.app, {"docs/a": ""})
    pipeline = "a: {script: test ! -e docs, rules: [{exists: [docs/*]}]}"
    pipelines.start(pipeline, options={"exclude": ["docs", "*.yml"]}).wait(rc=0)


def test_a_host_keeps_only_the_archives_that_a_later_job_may_get(pipelines, stubborn, tmp_path):
    saves = {"script": "touch f", "cache": {"paths": ["f"]}, "artifacts": {"paths": ["f"]}}
    pipeline = {
        "first": {"stage": "build", **saves},
        "second": {"dependencies": [], **saves},
        "last": {"stage": "deploy", "script": stubborn.shell, "cache": {"paths": ["f"]}, "dependencies": ["second"]},
    }
    (staging := tmp_path / "staging").mkdir()
    run = pipelines.start(json.dumps(pipeline), options={"staging_dir": str(staging)})
    stubborn.wait_until_running()
    expected = [".artifacts", ".cache-0", ".checkout", ".log"]
    wait_for(lambda: sorted(path.suffix for path in staging.glob("*/*")) == expected, "the other archives to go")
    run.ctrl_c()
    wait_for(lambda: not list(staging.iterdir()), "the worker's directory to go")
