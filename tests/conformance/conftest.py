import pytest


@pytest.fixture(params=["fake", "real"])
def lab(request):
    return request.getfixturevalue(f"{request.param}_lab")
