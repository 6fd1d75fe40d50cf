import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import map_coordinates

import sparseggm as sg


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.sampled_from([1, 0.7]))
def test_it_matches_scipy_over_the_kept_corners(shape, share):
    rng = np.random.default_rng(sum(shape))
    values, kept = rng.normal(size=shape), rng.random(shape) < share
    points = rng.random((30, len(shape))) * np.subtract(shape, 1)
    points[:10] = points[:10].round()
    total, weight = (map_coordinates(a, points.T, order=1) for a in (values * kept, 1.0 * kept))
    H = sg.interpolation(sg.grid(shape, mask=kept if share < 1 else None), points[weight > 0])
    assert_allclose(H @ values[kept], total[weight > 0] / weight[weight > 0], atol=1e-12)
    assert H.data.all()


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_periodic_axes_wrap_round(shape):
    rng = np.random.default_rng(sum(shape))
    values, points = rng.normal(size=shape), rng.uniform(-9, 9, (30, len(shape)))
    points[0] = -1e-300
    H = sg.interpolation(sg.grid(shape, periodic=True), points)
    assert_allclose(
        H @ values.ravel(), map_coordinates(values, points.T, order=1, mode="grid-wrap"), atol=1e-12
    )
    assert H.has_canonical_format


def test_derived_and_saved_models_stay_periodic(tmp_path):
    sg.save(tmp_path / "m.npz", sg.grid((2, 3), periodic=[False, True]).condition({(0, 1): 0}))
    model = sg.load(tmp_path / "m.npz")
    assert sg.interpolation(model, [1, 2.25]).toarray().tolist() == [[0, 0, 0.25, 0, 0.75]]
    for point in ([1.5, 0], [0, np.inf], [0, np.nan]):
        with pytest.raises(ValueError, match="outside the grid,"):
            sg.interpolation(model, point)


def test_a_chain_takes_plain_numbers_up_to_round_off():
    H = sg.interpolation(sg.chain(3), [0.5, 2 + 1e-15])
    assert H.toarray().tolist() == [[0.5, 0.5, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([[0, 0], [0, 2.01]], r"Point 1, at \(0.0, 2.01\), is outside the grid,"),
        ([[-0.5, 0]], "outside the grid,"),
        ([[np.nan, 0]], "outside the grid,"),
        ([[1, 1.5]], "outside the grid's mask"),
        ([[0, 0, 0]], "a row of 2 coordinates"),
    ],
)
def test_bad_points(points, message):
    with pytest.raises(ValueError, match=message):
        sg.interpolation(sg.grid((2, 3), mask=[[1, 1, 1], [1, 0, 0]]), points)


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="cells of a grid"):
        sg.interpolation(sg.iid(["a"]), [0])
