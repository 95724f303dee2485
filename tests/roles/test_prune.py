"""The playbook buildhost.sandbox.prune."""

import pytest

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("roles-2")]


@pytest.fixture
def _sandboxes(host):
    host.volume("expired")
    host.volume("live", expires="2999-01-01T00:00:00Z")
    host.volume("red", expires="2999-01-01T00:00:00Z", more="--label team=red")


@pytest.mark.usefixtures("_sandboxes")
@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ([], ["live", "red"]),
        (["--check"], ["expired", "live", "red"]),
        (["-e", '{"sandbox_prune_labels": {"team": "red"}}'], ["expired", "live"]),
        (["-e", "sandbox_prune_all=1"], []),
        (["-e", '{"sandbox_prune_older_than": "{{ omit }}"}'], ["live", "red"]),
    ],
    ids=["default", "check", "labels", "all", "omitted"],
)
def test_it_takes_expired_sandboxes_unless_told_otherwise(operator, host, flags, left):
    run = operator.playbook("prune", *flags)
    assert (run.rc, host.objects()) == (0, left), run.output


@pytest.mark.usefixtures("_sandboxes")
@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"older_than": None}, "older_than is given but empty"),
        ({"labels": {}}, "labels is given but empty"),
        ({"older_than": "{{ age }}"}, "'age' is undefined"),
        ({"expired": False}, "nothing else is selected"),
        ({"caches": True}, "needs sandbox_prune_older_than"),
        ({"all": True, "older_than": ""}, "cannot be combined"),
        ({"older_than": 0.001, "label": {"team": "red"}}, "Unknown variable sandbox_prune_label."),
    ],
)
def test_a_lost_selector_removes_nothing(operator, host, variables, reason):
    run = operator.playbook("prune", **{f"sandbox_prune_{key}": value for key, value in variables.items()})
    assert (run.rc, host.objects()) == (2, ["expired", "live", "red"]), run.output
    assert reason in run.results[-1]["msg"]
