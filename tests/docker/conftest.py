"""These tests need an engine with a user namespace, as with --engine=userns."""

import pytest

from tests.support import debian_mirror, docker_tools
from tests.support.helper_images import import_helper
from tests.support.registry import OUTSIDE_ADDRESS
from tests.workloads.conftest import debian_site, recipe  # noqa: F401


@pytest.fixture(scope="session")
def docker_client(request, engine):
    """An image with Docker's client, buildx, compose and BusyBox. The engine then has the inner engine's image too."""
    with engine.client(timeout=900) as client:
        import_helper(client, "docker", request.config.getoption("--inner"))
        return docker_tools.import_client(client)


@pytest.fixture
def package_host(outside, debian_site):  # noqa: F811
    return debian_mirror.HOST


@pytest.fixture(scope="session")
def real_registry(public_registry, _outside, make_image):
    """A registry beyond the proxy, with BusyBox as group/app/base. Returns the options with which a job reaches it."""
    public_registry.publish(make_image("ENV FROM=the-real-registry"), "group/app/base")
    public_registry.serve_outside(_outside)
    return {"allow": [OUTSIDE_ADDRESS], "proxy_ca_path": str(_outside.site / "ca.pem")}
