import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which the project may read but not ship."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session", params=["native", "cholmod"])
def backend(request):
    """Each local backend. With REQUIRE_CHOLMOD set, a missing scikit-sparse fails the tests."""
    if request.param == "cholmod" and not os.environ.get("REQUIRE_CHOLMOD"):
        pytest.importorskip("sksparse.cholmod")
    return request.param


def pytest_runtest_setup(item):
    if "metis" in item.name.partition("[")[2]:  # it has no wheels for some platforms
        pytest.importorskip("pymetis")
