"""A pipeline over ssh, with its worker inside the guest. It needs no consent to the host's root."""

import json

import pytest

from tests.support.trees import plant

from .kinds import play

pytestmark = pytest.mark.user_namespace

PIPELINE = """
build:
  stage: build
  cache: {paths: [cached]}
  script: [id -u >artifact, echo saved >cached, touch /etc/writable]
  artifacts: {paths: [artifact]}
test:
  cache: {paths: [cached]}
  services: [{name: IMAGE, alias: web, command: [httpd, -f, -p, "8000", -h, /etc]}]
  script:
    - for try in $(seq 30); do wget -Y off -qO served web:8000/group && break; sleep 1; done; test -s served
    - echo "got $(cat artifact) $(cat cached) $(wget -qO- files.test/hello)"
    - exit 3
"""


def test_a_pipeline_passes_its_files_on_and_fails_with_its_last_job(host, lab, controller, tmp_path):
    src = plant(tmp_path / "app", {".gitlab-ci.yml": PIPELINE.replace("IMAGE", json.dumps(lab.image))})
    options = {**lab.options, "docker_host": host.docker_host, "image": lab.image, "memory": "256M"}
    variables = {"src": str(src), "dest": str(tmp_path / "results"), "options": options, "allow": "files.test"}
    run = play(controller, host.guest, "pipeline", **{f"sandbox_pipeline_{key}": variables[key] for key in variables})
    jobs = json.loads((tmp_path / "results/summary.json").read_text())["jobs"]
    assert [(job["status"], job["failure_kind"]) for job in jobs] == [("passed", None), ("failed", "step")], run.output
    assert "\ngot 0 saved hello\n" in (tmp_path / "results/test/job.log").read_text()
    assert (run.rc, lab.left()) == (2, [])
