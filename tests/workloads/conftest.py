import pytest

from tests.support import debian_mirror
from tests.support.controller import COLLECTION
from tests.support.trees import plant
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


@pytest.fixture(scope="session")
def debian_site(_outside):
    (_outside.site / "debian").symlink_to(debian_mirror.files() / "debian")


@pytest.fixture(scope="session")
def apt_image(engine, debian_site):
    """An image that gets its packages from the outside."""
    with engine.client(timeout=240) as client:
        return debian_mirror.import_image(client, debian_mirror.files())


@pytest.fixture
def recipe(lab, ansible, tmp_path):
    """Runs a playbook of the manual with `tmp_path` as the home, and returns its tasks' results."""
    lab.prefix = lab.options["label_prefix"] = COLLECTION
    environment = {"HOME": tmp_path, "DOCKER_HOST": lab.engine.url, "ANSIBLE_GATHERING": "explicit"}

    def run(text, *flags, rc=0):
        plant(tmp_path, {"job.yml": text, "hosts": "[build_hosts]\nhost ansible_connection=local"})
        return ansible.playbook(tmp_path / "job.yml", "-i", tmp_path / "hosts", *flags, **environment).wait(rc).results

    return run
