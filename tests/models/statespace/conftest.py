import pytest

from sparseggm.models.statespace import passes


@pytest.fixture(params=["square root", "covariance where it can"], scope="module")
def form(request):
    """Run short series in each form of the recursion."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "SHORT_SERIES", 1e18 if request.param == "square root" else 0)
        yield request.param
