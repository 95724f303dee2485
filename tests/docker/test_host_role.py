"""The role builds the inner engine's image, and proves that the host can hold such a sandbox."""

import json
import re

import pytest

from tests.support import engines
from tests.support.controller import COLLECTION

pytestmark = [pytest.mark.root, pytest.mark.timeout(900)]


def test_the_role_builds_the_image_and_starts_an_engine_and_the_playbook_then_changes_nothing(ansible):
    with engines.RemappedDocker() as engine:
        settings = {"install": False, "docker_inside": True, "docker_host": engine.url}
        variables = {**{f"sandbox_host_{key}": value for key, value in settings.items()}, "ansible_become": False}
        flags = "-i", "one,", "-c", "local", "-e", json.dumps(variables)
        first = ansible.playbook(f"{COLLECTION}.host", *flags).wait(0, seconds=600)
        second = ansible.playbook(f"{COLLECTION}.docker_image", *flags).wait(0, seconds=600)
        names = [name for each in engine.client().images() for name in each["RepoTags"] or []]
    assert re.search(r"Start an engine inside a sandbox\].*\nok:", first.output)
    assert [sum(each["changed"] for each in run.results) for run in (first, second)] == [1, 0]
    assert names == ["localhost/buildhost-sandbox-docker:latest"]
