"""The collection as users get it, outside the checkout."""

import json
import tarfile

import pytest

from tests.support.repositories import Repository

from .test_pipeline_event import RULES, open_request


def prunes(lab, ansible, module, **options):
    lab.sandbox()
    ansible.start("ansible", "localhost", "-m", module, "-a", json.dumps(lab.options), **options).wait(rc=0)
    return lab.left() == []


@pytest.mark.parametrize("source", ["tarball", "git"])
@pytest.mark.root
def test_an_installed_collection_prunes_and_gates_a_merge_request(
    lab, ansible, pipelines, outside, checkout, tmp_path, source
):
    del ansible.environment["ANSIBLE_COLLECTIONS_PATH"]
    origin = f"git+file://{checkout}"
    if source == "tarball":
        ansible.start("ansible-galaxy", "collection", "build", checkout, "--output-path", tmp_path).wait(rc=0)
        (origin,) = tmp_path.glob("*.tar.gz")
        assert origin.stat().st_size < 700_000
        with tarfile.open(origin) as tar:
            assert not [name for name in tar.getnames() if name.startswith(".") or name.endswith(".key")]
    ansible.start("ansible-galaxy", "collection", "install", origin).wait(rc=0)
    assert prunes(lab, ansible, "buildhost.sandbox.sandbox_prune")
    modules = ansible.directory / "collections/ansible_collections/buildhost/sandbox/plugins/modules"
    assert prunes(lab, ansible, "sandbox_prune", ANSIBLE_LIBRARY=modules)

    repository = Repository(outside.site / f"{lab.prefix}.git")
    repository.commit({".gitlab-ci.yml": RULES, "src/check.sh": "true"})
    for check, rc, status in (("false", 2, "failed"), ("true # mended", 0, "passed")):
        open_request(repository, {"src/check.sh": check})
        pipelines.start(None, repo=f"http://git.test/{lab.prefix}.git", version="refs/merge-requests/7/head").wait(rc)
        assert (pipelines.statuses, lab.left()) == ({"test": status, "lint": "passed"}, [])


def test_ansible_builder_finds_what_an_execution_environment_needs(ansible, checkout, tmp_path):
    """The build of an execution environment runs this same program on the collections that it has installed."""
    del ansible.environment["ANSIBLE_COLLECTIONS_PATH"]
    ansible.start("ansible-galaxy", "collection", "install", f"git+file://{checkout}").wait(rc=0)
    found = tmp_path / "requirements.txt"
    ansible.start("ansible-builder", "introspect", ansible.directory / "collections", "--write-pip", found).wait(rc=0)
    assert found.read_text().split() == ["docker>=7.1.0", "#", "from", "collection", "buildhost.sandbox"]


def test_the_short_name_works_inside_a_checkout(lab, ansible, checkout):
    assert prunes(lab, ansible, "sandbox_prune", cwd=checkout, ANSIBLE_COLLECTIONS_PATH=None)
