"""What a pipeline's job can count on because GitLab Runner's Docker executor gives it."""

import hashlib
import json
import re
import tarfile

import pytest

from tests.support import images
from tests.support.machine import sh
from tests.support.repositories import Repository
from tests.support.trees import plant

pytestmark = pytest.mark.root

PROXY_IMAGE = "localhost/buildhost-sandbox-proxy:latest"  # It has git.
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"


def service(lab, script):
    return {"name": lab.image, "alias": "helper", "command": ["sh", "-c", script]}


def test_a_service_has_the_checkout_and_what_redis_needs_and_only_its_secrets_are_masked(lab, pipelines):
    reader = """
        cd $CI_PROJECT_DIR; until [ -e ask ]; do sleep 0.1; done
        echo "cannot read $CI_PROJECT_DIR with $LOGIN"; grep CapBnd /proc/self/status >told; mv told answer; sleep 99
    """
    script = [
        "touch ask; until [ -e answer ]; do sleep 0.1; done",
        'echo service $(cat answer); echo job $(grep CapBnd /proc/self/status); echo "in $PWD"',
        "echo ping $(cat /proc/sys/net/ipv4/ping_group_range)",
        "ulimit -n $(ulimit -Hn); echo files $(ulimit -n)",
        "ulimit -n $(($(ulimit -Hn) + 1))",
    ]
    job = {"services": [service(lab, reader)], "script": script, "variables": {"LOGIN": "me:$TOKEN"}, "timeout": "1m"}
    operators = {"name": "own", "image": lab.image, "env": {"WORD": "of-the-operator"}}
    operators["command"] = ["sh", "-c", "echo knows $WORD; sleep 99"]
    pipelines.start(
        json.dumps({"job": job}),
        images=[lab.image],
        trusted=True,
        variables={"CI_PROJECT_PATH": "group/app"},
        options={"secrets": {"TOKEN": "a-long-password"}, "services": [operators]},
    ).wait(rc=2)
    log = pipelines.log("job")
    assert "\nin /builds/group/app\n" in log
    assert "service CapBnd: 00000000000001fb" in log
    assert "job CapBnd: 00000000000000fb" in log
    assert "cannot read /builds/group/app with ********" in log
    assert "a-long-password" not in log
    assert "knows ********" in log
    assert "\nping 0 65535\n" in log
    assert "raise default-ulimits" in pipelines.jobs["job"]["msg"]
    assert re.search(r"\nfiles \d{4,}\n", log)
    assert lab.left() == []


# Like that of Maven's image, this fills the home's .m2 and then unsets the variable on which ./mvnw would choke.
MAVEN_ENTRY = b'#!/bin/sh\nmkdir -p "$MAVEN_CONFIG"; touch "$MAVEN_CONFIG/copied"; unset MAVEN_CONFIG; exec "$@"\n'


def test_images_that_are_laid_out_like_mavens_and_kanikos_run_a_script(lab, outside, pipelines):
    def image(name, directory, changes, *entries):
        with open(images.static_busybox(), "rb") as program:
            shell = (f"{directory}/sh", program.read(), {"mode": 0o755})
        return images.import_archive(lab.client, f"{lab.prefix}/{name}", images.tar_of(shell, *entries), changes)

    settings = ["ENV MAVEN_CONFIG=/root/.m2", 'ENTRYPOINT ["/entry"]']
    maven = image("maven", "bin", settings, ("entry", MAVEN_ENTRY, {"mode": 0o755}))
    settings = ["ENV PATH=/kaniko:/busybox", "VOLUME /busybox", 'ENTRYPOINT ["/kaniko/executor"]']
    kaniko = image("kaniko", "busybox", settings, ("bin/sh", b"", {"type": tarfile.SYMTYPE, "linkname": "/busybox/sh"}))
    jobs = {
        "maven": {"image": maven, "script": ['test -z "$MAVEN_CONFIG"', "test -e /root/.m2/copied"]},
        "overridden": {"image": {"name": maven, "entrypoint": [""]}, "script": 'test -n "$MAVEN_CONFIG"'},
        "kaniko": {"image": {"name": kaniko, "entrypoint": [""]}, "script": "test -f .gitlab-ci.yml"},
        "forgotten": {"image": kaniko, "script": "true"},
    }
    pipelines.start(json.dumps(jobs), images="*").wait(rc=2)
    assert pipelines.statuses == {"maven": "passed", "overridden": "passed", "kaniko": "passed", "forgotten": "failed"}
    assert "entry point has not run the script" in pipelines.log("forgotten")


BUILDS = """
stages: [one, two]
make:
  stage: one
  image: {name: IMAGE, docker: {user: builder}}
  cache: {key: tools, paths: [$CI_PROJECT_DIR/tools]}
  script:
    - test "$CI_BUILDS_DIR $CI_PROJECT_DIR $(pwd -P)" = "/builds /builds/group/app /builds/group/app"
    - if [ -e tools ]; then echo "the cache has $(cat tools/link)"; fi
    - mkdir -p tools out real; echo old >tools/file; ln -sf /work/repo/tools/file tools/link
    - echo made >out/file; echo linked >real/file; ln -s $CI_PROJECT_DIR/real link
  artifacts: {paths: [$CI_PROJECT_DIR/out, link/file]}
moved:
  stage: two
  variables: {GIT_CLONE_PATH: $CI_BUILDS_DIR/go/src/$CI_PROJECT_NAME, MINE: $CI_PROJECT_DIR/mine}
  script: [test "$(pwd -P)" = /builds/go/src/app, test -f .gitlab-ci.yml, cp out/file $MINE]
  artifacts: {paths: [$CI_PROJECT_DIR]}
outside: {stage: two, variables: {GIT_CLONE_PATH: /builds/../etc}, script: "true", allow_failure: true}
"""


def test_the_checkout_is_under_builds_with_its_artifacts_and_caches(lab, pipelines):
    given = {"images": [lab.image], "trusted": True, "variables": {"CI_PROJECT_PATH": "group/app"}}
    text = BUILDS.replace("IMAGE", json.dumps(lab.image))
    pipelines.start(text, **given).wait(rc=0)
    assert pipelines.statuses == {"make": "passed", "moved": "passed", "outside": "unsupported"}
    assert "GIT_CLONE_PATH must be a path in /builds" in pipelines.jobs["outside"]["msg"]
    files = pipelines.files()
    assert [text for name, text in files.items() if name.endswith("/mine")] == ["made\n"]
    assert "linked\n" in [text for name, text in files.items() if name.endswith("/link/file")]
    pipelines.start(text, jobs=["make"], **given).wait()
    assert pipelines.statuses["make"] == "passed"
    assert "\nthe cache has old\n" in pipelines.log("make")


GIT = f"""
default: {{image: '{PROXY_IMAGE}'}}
branch:
  script: [git checkout "$CI_COMMIT_REF_NAME", git rev-parse --verify "origin/$CI_COMMIT_REF_NAME"]
normal:
  variables: {{GIT_SUBMODULE_STRATEGY: normal, GIT_SUBMODULE_PATHS: ":(exclude)gone", GIT_SUBMODULE_DEPTH: 1}}
  script: [test -f library/file, test ! -e library/nested/.git, test "$(git -C library rev-list --count HEAD)" = 1]
recursive:
  variables: {{GIT_SUBMODULE_STRATEGY: recursive, GIT_SUBMODULE_PATHS: "lib*"}}
  script: [test -f library/nested/file, test ! -e gone/.git, test "$(git -C library rev-list --count HEAD)" = 2]
"""


def test_the_git_variables_choose_the_submodules(lab, pipelines, outside):
    top, library, nested = (Repository(outside.site / f"{lab.prefix}{name}.git") for name in ("", "-lib", "-nested"))
    library.commit({"file": "first"})
    commit = library.commit({}, [("nested", f"../{nested.path.name}", nested.commit({"file": "nested"}))])
    submodules = [("library", f"../{library.path.name}", commit), ("gone", "../gone.git", commit)]
    top.commit({".gitlab-ci.yml": GIT, "only-a-sample": POINTER}, submodules)
    pipelines.start(None, repo=f"http://git.test/{top.path.name}", images=[PROXY_IMAGE]).wait(rc=0)
    assert pipelines.statuses == {"branch": "passed", "normal": "passed", "recursive": "passed"}


def test_a_job_gets_the_files_that_are_in_git_lfs(lab, pipelines, outside):
    oid = hashlib.sha256(b"large").hexdigest()
    plant(outside.site, {f"lfs/{oid}": "large"})
    text = "wants: {script: grep -x large a.bin}\nskips: {script: grep oid a.bin, variables: {GIT_LFS_SKIP_SMUDGE: 1}}"
    files = {".gitlab-ci.yml": text, ".gitattributes": "*.bin filter=lfs", "a.bin": POINTER.replace("0" * 64, oid)}
    Repository(outside.site / f"{lab.prefix}.git").commit(files)
    pipelines.start(None, repo=f"http://git.test/{lab.prefix}.git", allow="files.test").wait(rc=0)
    assert pipelines.statuses == {"wants": "passed", "skips": "passed"}


def test_a_job_does_not_pass_on_the_pointers_of_git_lfs_unless_it_asks_for_them(pipelines):
    plant(pipelines.app, {".gitattributes": "*.bin filter=lfs -text\n", "data.bin": POINTER})
    text = """
        wants: {script: "true"}
        skips: {script: grep oid data.bin, variables: {GIT_LFS_SKIP_SMUDGE: 1}}
    """
    pipelines.start(text).wait(rc=2)
    assert pipelines.statuses == {"wants": "unsupported", "skips": "passed"}
    assert "'data.bin'" in pipelines.jobs["wants"]["msg"]


def run_the_shell_command(message, script):
    """Runs the command as it is printed, on a terminal, and types the script."""
    (command,) = re.findall(r"run this on its host: (.*)", message)
    typed = f"{script}; exit\n"
    return sh("script", "--quiet", "--return", "--command", command, "/dev/null", input=typed).splitlines()


@pytest.mark.docker_only("The machine's own podman is not set up for the test's engine")
def test_the_message_of_a_kept_job_has_the_command_for_a_shell_in_it(lab, pipelines):
    job = f"job: {{image: {{name: '{lab.image}', docker: {{user: builder}}}}, script: [echo kept >f, 'false']}}"
    output = pipelines.start(job, options={"keep": "on_failure"}).wait(2).output
    seen = run_the_shell_command(output, 'echo "=$(id -un) $(cat f) $CI_JOB_NAME $PWD"')
    assert any(line.startswith("=builder kept job /builds/") for line in seen), seen


@pytest.mark.docker_only("The machine's own podman is not set up for the test's engine")
def test_a_kept_job_on_a_read_only_system_gives_a_shell_as_its_own_user(lab):
    message = lab.fails("run", **lab.job("echo kept >f; false", keep="on_failure"))["msg"]
    assert "=sandbox kept" in run_the_shell_command(message, 'touch g && echo "=$(id -un) $(cat f)"')
