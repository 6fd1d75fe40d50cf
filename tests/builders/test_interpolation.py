import pickle

import numpy as np
import pandas as pd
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
    for point in ([1.5, 0], [0, np.inf]):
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
        ([[np.nan, 0]], "a coordinate is missing"),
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


MASK = np.array([[1, 1, 1, 1], [1, 1, 1, 1], [1, 1, 1, 0]], bool)


def without_a_cell(model, cell):
    others = [node for node in model.nodes if node != cell]
    return model.condition({cell: 7.0}), model.marginal(others[::-1])


@pytest.mark.parametrize("mask", [None, MASK])
def test_a_cell_that_was_left_out_is_not_taken_for_masked(mask, tmp_path):
    whole = sg.grid((3, 4), diagonal=1, mask=mask)
    points = [[1.5, 2.5], [0.2, 2.9], [1.0, 1 - 1e-15]]
    expected = sg.interpolation(whole, points).toarray()
    for model in without_a_cell(whole, (1, 0)):
        sg.save(tmp_path / "m.npz", model)
        block = sg.join({"u": model, "v": sg.iid(2)}).marginal([("u", v) for v in model.nodes])
        for copy in (model, sg.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model)), block):
            columns = [whole.nodes.index(node) for node in model.nodes]
            assert_allclose(
                sg.interpolation(copy, points).toarray(), expected[:, columns], atol=1e-14
            )
            with pytest.raises(ValueError, match=r"Point 1, .* cell \(1, 0\), which is no longer"):
                sg.interpolation(copy, [[0, 0], [0.5, 0.5]])


def test_a_chain_without_a_node():
    for model in without_a_cell(sg.chain(4, diagonal=1), 1):
        assert_allclose(sg.interpolation(model, [0, 2.25]) @ list(model.nodes), [0, 2.25])
        with pytest.raises(ValueError, match="cell 1, which"):
            sg.interpolation(model, [1.5])


def test_a_cell_observed_without_noise_still_counts():
    model = sg.chain(3, diagonal=1).observe(6.0, nodes=1, noise_variance=0)
    assert_allclose(model.predict(sg.interpolation(model, [0.5])), [[4.5], [1 / 8]])


def test_a_product_keeps_its_factors_mask():
    space = sg.grid((3, 4), diagonal=1, mask=MASK)
    cube = sg.kron(sg.chain(2, diagonal=1), space)
    expected = np.kron([[0.75, 0.25]], sg.interpolation(space, [1.5, 2.5]).toarray())
    assert_allclose(sg.interpolation(cube, [0.25, 1.5, 2.5]).toarray(), expected)
    with pytest.raises(ValueError, match=r"cell \(1, 1, 2\)"):
        sg.interpolation(cube.condition({(1, (1, 2)): 0.0}), [0.25, 1.5, 2.5])


def test_labelled_points_are_matched_to_labelled_data():
    model, points = sg.chain(2), pd.Series({"west": 0.0, "east": 1.0})
    y = pd.Series({"east": 4.0, "west": 1.0})
    assert_allclose(
        model.observe(
            y.reindex(points.index), sg.interpolation(model, points), noise_variance=1
        ).mean(),
        [2, 3],
    )
