"""A fault at every engine call of every module, and the proof that this can fail."""

import itertools

import pytest

from ansible_collections.buildhost.sandbox.plugins.module_utils._core import stop, sweep
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.report.outcome import Outcome
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.resources import listing
from ansible_collections.buildhost.sandbox.plugins.module_utils._job import run_job
from tests.support.modules import MODULES

from .campaign import FAULTS, WAITS, Faults
from .scenarios import SCENARIOS, Destroy, ExecThatHangs

pytestmark = [pytest.mark.root, pytest.mark.timeout(3600)]


@pytest.fixture
def campaign(lab, tmp_path, sockets, request):
    return lambda scenario: Faults(scenario(lab, tmp_path, request), sockets / "proxy.sock")


@pytest.fixture
def attack(campaign, record_property, monkeypatch, request):
    def run(scenario, fault):
        if fault in ("hang", "drip"):
            monkeypatch.setattr(run_job, "CLOSING_SECONDS", WAITS["timeout"])
        step = request.config.getoption("--sample")
        sample = slice(list(FAULTS).index(fault) % step, None, step)
        record_property("runs", campaign(scenario).attack_calls(fault, sample))

    return run


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_the_promises_hold_under_a_fault_at_any_call(attack, scenario, fault):
    attack(scenario, fault)


def test_every_module_has_a_scenario():
    assert {scenario.module for scenario in SCENARIOS} == set(MODULES)


def only_say_that_it_stopped(*_):
    outcome = Outcome(None)
    outcome.confirm()
    return outcome


def only_a_first_listing():
    count = itertools.count()  # Each module's process counts from zero.
    return lambda *given: listing.Listing([], {}) if next(count) else listing.list_resources(*given)


@pytest.mark.parametrize(
    ("sabotage", "scenario", "finding"),
    [
        ((sweep, "list_resources", only_a_first_listing()), Destroy, "a leftover is not reported|a false ok"),
        ((stop, "_stop_one", only_say_that_it_stopped), ExecThatHangs, "a leftover is not reported"),
        ((listing, "has_labels", lambda *_: True), Destroy, "a bystander changed"),
    ],
    ids=["no second listing", "no stop", "no label check"],
)
def test_the_campaign_goes_red_when_a_safeguard_is_taken_out(campaign, monkeypatch, sabotage, scenario, finding):
    monkeypatch.setattr(*sabotage)
    monkeypatch.setattr("tests.campaign.campaign._HEALTHY_CALLS", {})  # The sabotage changes them.
    with pytest.raises(AssertionError, match=finding):
        campaign(scenario).attack_calls("did nothing")
