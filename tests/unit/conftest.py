import pytest


@pytest.fixture
def lab(fake_lab):
    return fake_lab
