"""The fault campaign, for jobs with an engine of their own."""

import pytest

from tests.campaign.scenarios import Run
from tests.campaign.test_campaign import FAULTS, attack, campaign  # noqa: F401

from .jobs import docker_job, outputs
from .test_promises import BAD, start_stubborn

pytestmark = [pytest.mark.root, pytest.mark.timeout(3600)]


class WithDocker(Run):
    """It leaves a privileged container running, which is set to restart."""

    def __init__(self, lab, place, request):
        super().__init__(lab, place, request)
        self.image = request.getfixturevalue("docker_client")
        lab.ok("run", **self.prepare())

    def prepare(self):
        script = f"{start_stubborn(self.command)} >/dev/null; docker run base echo inner"
        return docker_job(self.lab, self.image, script, name="box", pull="never", read_only=False)

    def promised(self, result, box):
        return not box and not self.command.pids() and outputs(result) == ["inner"]


class InnerMemoryKill(Run):
    """Its steps all pass."""

    succeeds = False

    def __init__(self, lab, place, request):
        super().__init__(lab, place, request)
        self.image = request.getfixturevalue("docker_client")

    def prepare(self):
        hog = f"{BAD} base dd if=/dev/zero of=/dev/null bs=300M count=1 || :"
        return docker_job(self.lab, self.image, hog, name="box", pull="never", read_only=False, memory="200M")

    def promised(self, result, box):
        return False


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("scenario", [WithDocker, InnerMemoryKill], ids=lambda scenario: scenario.__name__)
def test_the_promises_hold_under_a_fault_at_any_call(attack, scenario, fault):  # noqa: F811
    attack(scenario, fault)
