"""The option disk on an engine without quotas. tests/hosts has the engines that enforce it."""

import pytest

pytestmark = pytest.mark.root


def test_an_engine_without_quotas_is_refused_with_what_the_host_needs(lab, proxy):
    result = lab.fails("run", "The engine cannot enforce disk", "sandbox_host_data_size", **lab.job("true", disk="1G"))
    assert (result["verified"], proxy.seen("POST .*/exec"), lab.left()) == (True, [], [])


def test_a_workspace_that_only_claims_its_quota_fails_the_create_and_stays(lab):
    name = f"{lab.prefix}_box_workspace"
    lab.client.create_volume(name, labels=lab.labels("box", **{f"{lab.prefix}.disk": str(16 * 2**20)}))
    lab.fails("create", "does not enforce the disk limit (16MiB) on /work", name="box", image=lab.image, disk="16M")
    assert lab.left() == [name]


@pytest.mark.parametrize("recreate", [False, True])
def test_a_workspace_cannot_be_given_a_quota_later(lab, recreate):
    lab.create()
    lab.sh("echo -n kept >f")
    lab.fails("create", "disk", name="box", image=lab.image, disk="1G", recreate=recreate)
    assert lab.sh("cat f") == "kept"


@pytest.mark.parametrize("size", ["lots", "1k", -1, True])
def test_a_bad_size_is_refused(lab, proxy, size):
    lab.fails("create", "disk", name="box", image=lab.image, disk=size)
    assert proxy.seen("POST .*") == []
