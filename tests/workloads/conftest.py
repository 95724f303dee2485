import pytest

from tests.support.workload_images import import_workload


def _imported(engine, name):
    with engine.client(timeout=240) as client:
        return import_workload(client, name)


@pytest.fixture(scope="session")
def toolchain(engine):
    """Debian with Python, pip, pytest, make, gcc, git, ssh, curl, Node, npm, psql and redis-cli."""
    return _imported(engine, "toolchain")


@pytest.fixture(scope="session")
def postgres(engine):
    return _imported(engine, "postgres")


@pytest.fixture(scope="session")
def redis(engine):
    return _imported(engine, "redis")
