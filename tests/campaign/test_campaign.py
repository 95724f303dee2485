"""A fault at every engine call of every module, and the proof that this can fail."""

import pytest

from ansible_collections.buildhost.sandbox.plugins.module_utils._ops import inventory, job, power, teardown
from ansible_collections.buildhost.sandbox.plugins.module_utils._values.report import Report
from tests.support.machine import ROOT

from .campaign import FAULTS, WAITS, Campaign
from .scenarios import SCENARIOS, Destroy, ExecThatHangs

pytestmark = [pytest.mark.root, pytest.mark.timeout(1200)]


@pytest.fixture
def campaign(lab, tmp_path, sockets, request):
    return lambda scenario: Campaign(scenario(lab, tmp_path, request), sockets / "proxy.sock")


@pytest.mark.parametrize("scenario", SCENARIOS[::-1], ids=lambda scenario: scenario.__name__)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_promises_hold_under_a_fault_at_any_call(campaign, scenario, fault, record_property, monkeypatch):
    if fault in ("hang", "drip"):
        monkeypatch.setattr(job, "AFTERWARDS", WAITS["timeout"])
    record_property("runs", campaign(scenario).attack_every_call(fault))


def test_every_module_has_a_scenario():
    modules = {path.stem.removeprefix("sandbox_") for path in (ROOT / "plugins/modules").glob("*.py")}
    assert {scenario.module for scenario in SCENARIOS} == modules


def pretend_to_stop(engine, container):
    report = Report()
    report.verified = True
    return report


@pytest.mark.parametrize(
    ("sabotage", "scenario", "finding"),
    [
        (
            (teardown._Sweep, "_closing_look", lambda self: (self.engine, inventory.Look([], {}))),
            Destroy,
            "a leftover is not reported|a false ok",
        ),
        ((power, "stop", pretend_to_stop), ExecThatHangs, "a leftover is not reported"),
        ((inventory, "carries", lambda labels, marks: True), Destroy, "a bystander changed"),
    ],
    ids=["no second listing", "no stop", "no label check"],
)
def test_the_campaign_goes_red_when_a_safeguard_is_taken_out(campaign, monkeypatch, sabotage, scenario, finding):
    monkeypatch.setattr(*sabotage)
    with pytest.raises(AssertionError, match=finding):
        campaign(scenario).attack_every_call("did nothing")
