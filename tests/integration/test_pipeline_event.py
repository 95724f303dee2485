"""Which jobs a pipeline has for a merge request, a push, a tag or a directory, and what those jobs can read."""

import http.server
import json
import os
import threading

import pytest

from tests.support import manual
from tests.support.controller import COLLECTION
from tests.support.machine import wait_for
from tests.support.outside import TOKEN
from tests.support.repositories import Repository
from tests.support.trees import plant

pytestmark = pytest.mark.root

RULES = """
test:
  script: sh src/check.sh
  rules: [{if: $CI_PIPELINE_SOURCE == "merge_request_event", changes: ["src/**/*"]}]
lint: {script: "true"}
deploy: {script: "true", rules: [{if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH}]}
release: {script: echo "$CI_COMMIT_TAG_MESSAGE", rules: [{if: $CI_COMMIT_TAG}]}
"""
PROXY_IMAGE = "localhost/buildhost-sandbox-proxy:latest"  # It has git.


@pytest.fixture
def served(lab, outside):
    repository = Repository(outside.site / f"{lab.prefix}.git")
    repository.commit({".gitlab-ci.yml": RULES, "src/check.sh": "true"})
    return repository


@pytest.fixture
def gate(lab, pipelines):
    return lambda rc, **given: pipelines.start(None, repo=f"http://git.test/{lab.prefix}.git", **given).wait(rc=rc)


def open_request(repository, files):
    repository.git("checkout", "--quiet", "--detach", "trunk")
    repository.git("update-ref", "refs/merge-requests/7/head", repository.commit(files))
    repository.git("checkout", "--quiet", "trunk")


def left_out(pipelines):
    return {each["name"]: each["reason"] for each in pipelines.summary["left_out"]}


@pytest.mark.xdist_group("causes")
class TestARepository:
    def test_a_request_that_breaks_a_test_is_red_and_its_fix_is_green(self, lab, pipelines, served, gate):
        open_request(served, {"src/check.sh": "false"})
        gate(2, version="refs/merge-requests/7/head")
        assert pipelines.statuses == {"test": "failed", "lint": "passed"}
        assert (pipelines.summary["failure_kind"], pipelines.summary["target"]) == ("job", "trunk")
        open_request(served, {"src/check.sh": "true # mended"})
        gate(0, version="refs/merge-requests/7/head")
        assert pipelines.statuses == {"test": "passed", "lint": "passed"}
        assert lab.left() == []

    def test_a_request_for_the_docs_leaves_the_test_out_whatever_the_target_has_gained(self, pipelines, served, gate):
        open_request(served, {"README": "words"})
        for number in range(25):  # The merge base is deeper than a usual clone.
            served.commit({"src/other": str(number)})
        gate(0, version="refs/merge-requests/7/head")
        assert pipelines.statuses == {"lint": "passed"}
        assert ".gitlab-ci.yml, line 4" in left_out(pipelines)["test"]

    def test_a_forks_branch_is_not_the_default_branch_and_can_diff_against_it(self, pipelines, served, gate):
        diff = f"\ndiff: {{image: '{PROXY_IMAGE}', script: git diff --name-only origin/trunk...HEAD}}"
        open_request(served, {".gitlab-ci.yml": RULES + diff})
        gate(0, version="refs/merge-requests/7/head", ref="trunk", images=[PROXY_IMAGE])
        assert "The request changes '.gitlab-ci.yml', which judges it." in " ".join(pipelines.summary["warnings"])
        assert "deploy" in left_out(pipelines)
        assert "\n.gitlab-ci.yml\n" in pipelines.log("diff")

    def test_the_operators_file_takes_the_place_of_a_strangers(self, pipelines, served, gate, tmp_path):
        open_request(served, {".gitlab-ci.yml": "easy: {script: 'true'}", "src/check.sh": "false"})
        gate(2, version="refs/merge-requests/7/head", config=str(plant(tmp_path, {"ci.yml": RULES}) / "ci.yml"))
        assert pipelines.statuses == {"test": "failed", "lint": "passed"}

    def test_a_commit_at_the_tip_of_the_default_branch_is_that_branch(self, pipelines, served, gate):
        served.git("branch", "also")
        gate(0, version=served.git("rev-parse", "HEAD"))
        assert (pipelines.summary["ref"], list(pipelines.statuses)) == ("trunk", ["lint", "deploy"])

    def test_a_commit_with_a_tag_is_that_tag(self, pipelines, served, gate):
        served.git("tag", "--message", "The first one", "v1")
        served.commit({"later": ""})
        gate(0, version=served.git("rev-parse", "v1^{commit}"))
        assert "\nThe first one\n" in pipelines.log("release")

    def test_any_other_commit_needs_its_ref(self, pipelines, served, gate):
        commit = served.git("rev-parse", "HEAD")
        served.commit({"later": ""})
        assert "set sandbox_pipeline_ref" in gate(2, version=commit).output
        gate(0, version=commit, ref="trunk")
        assert "deploy" in pipelines.statuses

    def test_changes_is_a_diff_against_before_or_compare_to(self, pipelines, served, gate):
        served.git("tag", "old")
        before = served.commit({"docs/a": ""})
        jobs = {
            name: {"script": "true", "rules": [{"changes": changes}]}
            for name, changes in {
                "docs": ["docs/*"],
                "src": ["src/*"],
                "docs since the tag": {"paths": ["docs/*"], "compare_to": "refs/tags/old"},
                "docs since the parent": {"paths": ["docs/*"], "compare_to": "trunk~1"},
            }.items()
        }
        served.commit({".gitlab-ci.yml": json.dumps(jobs), "src/b": ""})
        gate(0, before=before)
        assert list(pipelines.statuses) == ["src", "docs since the tag"]

    def test_the_server_is_asked_once_however_many_jobs_there_are(self, pipelines, served, gate, outside):
        def requests_for(count):
            served.commit({".gitlab-ci.yml": f"a: {{script: test -e src/check.sh, parallel: {count}}}"})
            outside.take_requests()
            gate(0)
            return len(outside.take_requests())

        assert requests_for(4) == requests_for(1)

    def test_a_job_gets_the_history_and_the_submodules_that_it_asks_for(self, lab, served, gate, outside):
        library = Repository(outside.site / f"{lab.prefix}-lib.git").commit({"lib.c": ""})
        for number in range(21):
            served.commit({"counter": str(number)})
        pipeline = {
            "plain": {"script": ["test ! -e lib/lib.c", "test -e .git/shallow"]},
            "deep": {"script": "test ! -e .git/shallow", "variables": {"GIT_DEPTH": 0}},
            "whole": {"script": "test -e lib/lib.c", "variables": {"GIT_SUBMODULE_STRATEGY": "normal"}},
        }
        served.commit({".gitlab-ci.yml": json.dumps(pipeline)}, [("lib", f"../{lab.prefix}-lib.git", library)])
        gate(0)

    @pytest.mark.versions
    def test_a_login_in_module_defaults_keeps_submodules_out(self, served, gate, tmp_path):
        served.commit({".gitlab-ci.yml": "a: {script: x, variables: {GIT_SUBMODULE_STRATEGY: normal}}"})
        play = {
            "hosts": "all",
            "gather_facts": False,
            "vars": {"logins": {"credentials": [{"host": "git.test", "token": TOKEN}]}},
            "module_defaults": {f"{COLLECTION}.sandbox_run": "{{ logins }}"},
            "roles": [f"{COLLECTION}.sandbox_pipeline"],
        }
        plant(tmp_path, {"play.yml": json.dumps([play])})
        assert "It asks for submodules" in gate(2, playbook=tmp_path / "play.yml").output


@pytest.fixture
def checkout(tmp_path):
    repository = Repository(tmp_path / "project.git")
    repository.commit({".gitlab-ci.yml": RULES, "src/check.sh": "true", ".gitignore": ".env"})
    return repository


def test_a_job_gets_a_working_git_but_no_ignored_file_and_no_login(pipelines, checkout, outside):
    script = [
        "git status --short",
        "git log --format=%s",
        "git remote get-url origin",
        "! grep -r hunte[r] . || exit 1",
    ]
    checkout.commit({".gitlab-ci.yml": json.dumps({"a": {"script": script, "image": PROXY_IMAGE}})})
    checkout.git("remote", "add", "origin", "https://ci:hunter-two@git.example.org/team/app.git")
    plant(checkout.tree, {".env": "hunter-three", "new": "", "src/check.sh": "edited"})
    pipelines.start(None, src=str(checkout.tree), images=[PROXY_IMAGE]).wait(rc=0)
    printed = [line for line in pipelines.log("a").splitlines() if not line.startswith(("$ ", "==", "<=="))]
    assert printed == [" M src/check.sh", "?? new", "A change", "A change", "https://git.example.org/team/app.git"]
    assert (pipelines.summary["dirty"], pipelines.summary["title"]) == (True, "A change")


def test_every_job_gets_the_tree_as_it_was_at_the_start(pipelines, checkout):
    pipeline = "first: {stage: build, script: sleep 1}\nsecond: {script: sh src/check.sh}"
    bad = checkout.commit({".gitlab-ci.yml": pipeline, "src/check.sh": "false"})
    run = pipelines.start(None, src=str(checkout.tree))
    wait_for(lambda: pipelines.statuses.get("first") not in (None, "pending"), "the first job")
    checkout.commit({"src/check.sh": "true"})
    run.wait(rc=2)
    assert (pipelines.summary["commit"], pipelines.summary["dirty"]) == (bad, False)


SECRETS = [
    {"name": "DEPLOY_TOKEN", "value": "token-4711", "jobs": ["deploy*"]},
    {"name": "KEY", "value": "line one-4711\nline two-4711\n", "file": True},
]
USES_SECRETS = """
    variables: {URL: "https://ci:$DEPLOY_TOKEN@example.org"}
    .tell: {script: ['echo "$DEPLOY_TOKEN|$URL|$OF_OPTIONS|$KEY|$(cat ${KEY:-/dev/null})" | tee seen',
                     "ln -s $KEY/ key || :"],
            artifacts: {paths: [.]}}
    test: {extends: .tell}
    deploy: {extends: .tell, rules: [{if: $DEPLOY_TOKEN}]}
"""


def test_an_untrusted_pipeline_gets_no_secret_and_says_so(pipelines):
    run = pipelines.start(USES_SECRETS, secrets=SECRETS, options={"secrets": {"OF_OPTIONS": "other-4711"}}).wait(rc=0)
    assert pipelines.files()["test/artifacts/seen"] == "|https://ci:@example.org|||\n"
    assert "deploy" in left_out(pipelines)
    assert "held back: OF_OPTIONS, DEPLOY_TOKEN, KEY." in " ".join(run.output.split())


def test_a_trusted_pipeline_gives_each_secret_to_its_jobs_and_to_no_message(pipelines):
    options = {"secrets": {"OF_OPTIONS": "other-4711"}}
    run = pipelines.start(USES_SECRETS, "-vvv", secrets=SECRETS, options=options, trusted=True).wait(rc=0)
    files, key = pipelines.files(), "/dev/shm/secrets/KEY|line one-4711\nline two-4711\n"
    assert files.pop("deploy/artifacts/seen") == f"token-4711|https://ci:token-4711@example.org|other-4711|{key}"
    assert files.pop("test/artifacts/seen") == f"|https://ci:@example.org|other-4711|{key}"
    assert [name for name, text in {**files, "output": run.output}.items() if "-4711" in text] == []


@pytest.mark.docker_only("Podman gives a digest to an image that it has not pulled")
def test_an_image_that_only_the_host_has_is_refused_even_under_an_official_name(lab, outside, pipelines):
    names = ["payroll", f"python:{lab.prefix}"]
    for name in names:
        lab.client.tag(lab.image, *name.split(":"))
    pipelines.start(json.dumps({name: {"script": "echo has-run", "image": name} for name in names})).wait(rc=2)
    for name in names:
        lab.client.remove_image(name)
    assert list(pipelines.statuses.values()) == ["failed", "failed"]
    assert ["sandbox_pipeline_images" in job["msg"] for job in pipelines.jobs.values()] == [True, True]
    assert ["has-run" in pipelines.log(name) for name in names] == [False, False]


@pytest.fixture
def recipe(lab, ansible, served, tmp_path):
    """Runs a playbook of the manual on a version of the served repository."""

    def run(text, version, rc, *more_flags, **variables):
        variables.update(repo=f"http://git.test/{lab.prefix}.git", version=version, sandbox_pipeline_host_root=True)
        variables["sandbox_pipeline_options"] = {**lab.options, "image": lab.image}
        plant(tmp_path, {"recipe.yml": text, "hosts": "[build_hosts]\none ansible_connection=local"})
        flags = "-i", tmp_path / "hosts", "-e", json.dumps(variables), "-vvv", *more_flags
        return ansible.playbook(tmp_path / "recipe.yml", *flags, ANSIBLE_GATHERING="explicit").wait(rc=rc)

    return run


@pytest.mark.xdist_group("causes")
def test_the_recipe_gives_main_a_deploy_key_that_a_request_does_not_get(served, recipe):
    served.commit({".gitlab-ci.yml": "deploy: {script: 'grep -qx open.sesame ${DEPLOY_KEY:-/dev/null}'}"})
    served.git("branch", "main")
    open_request(served, {"a": ""})
    assert "open sesame" not in recipe(manual.DEPLOY_SECRET, "refs/heads/main", 0, deploy_key="open sesame").output
    assert "held back" in recipe(manual.DEPLOY_SECRET, "refs/merge-requests/7/head", 2, deploy_key="open sesame").output


@pytest.fixture
def forge():
    """A mock of GitLab's API for commit statuses. Its `posts` have each path, token and state."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.posts.append((self.path, self.headers["PRIVATE-TOKEN"], body["state"]))
            self.send_response(201)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.xdist_group("causes")
def test_the_recipe_reports_each_verdict_and_keeps_all_but_old_runs(ansible, served, recipe, forge, tmp_path):
    ansible.environment["no_proxy"] = "127.0.0.1"
    os.utime(plant(tmp_path / "runs/old", {"summary.json": "{}"}), (0, 0))
    open_request(served, {"src/check.sh": "false"})
    api = {"project_api": f"http://127.0.0.1:{forge.server_port}/projects/1", "forge_token": "forge-4711"}
    expected = []
    for version, rc, state in (("trunk", 0, "success"), ("refs/merge-requests/7/head", 2, "failed")):
        recipe(manual.REPORT_AND_KEEP, version, rc, **api)
        expected.append((f"/projects/1/statuses/{served.git('rev-parse', version)}", "forge-4711", state))
    assert forge.posts == expected
    kept = [json.loads(path.read_text())["status"] for path in sorted(tmp_path.glob("runs/*/summary.json"))]
    assert kept == ["passed", "failed"]


@pytest.mark.xdist_group("causes")
def test_the_recipe_reports_no_success_for_some_jobs_and_can_retry_them(ansible, served, recipe, forge):
    ansible.environment["no_proxy"] = "127.0.0.1"
    served.commit({".gitlab-ci.yml": "good: {script: 'true'}\nbad: {script: 'false'}"})
    commit = served.git("rev-parse", "trunk")
    given = {"project_api": f"http://127.0.0.1:{forge.server_port}", "forge_token": "t", "run_name": "one"}
    recipe(manual.REPORT_AND_KEEP, "trunk", 0, "--check", **given)
    output = recipe(manual.REPORT_AND_KEEP, "trunk", 0, sandbox_pipeline_jobs="good", **given).output
    assert f"as far as it was asked to run. It ran commit {commit[:12]} as 'trunk'." in output
    assert forge.posts == []
    recipe(manual.REPORT_AND_KEEP, "trunk", 2, sandbox_pipeline_retry=True, **given)
    assert forge.posts == [(f"/statuses/{commit}", "t", "failed")]


def test_each_job_gets_its_own_secret_of_one_name_and_a_failed_test_does_not_show_it(pipelines):
    pipeline = """
        .job:
          rules: [{if: $TOKEN}]
          script: echo "<testcase name='t'><failure message='got $TOKEN'/></testcase>" >junit.xml
          artifacts: {reports: {junit: junit.xml}}
        staging: {extends: .job}
        production: {extends: .job}
    """
    names = ("staging", "production")
    secrets = [{"name": "TOKEN", "value": f"of-{name}-4711", "jobs": name} for name in names]
    pipelines.start(pipeline, secrets=secrets, trusted=True).wait(rc=0)
    for name in names:
        assert f"got of-{name}-4711" in pipelines.files()[f"{name}/artifacts/junit.xml"]
        assert pipelines.jobs[name]["tests"]["failures"] == [{"name": "t", "message": "got ********"}]
