"""Grids survive `kron` and `join`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import sparseggm as sg

MASK = np.array([[True, False, True], [True, True, False]])
FIELD, TIME = sg.grid((2, 3), diagonal=1, mask=MASK), sg.autoregressive(4, [0.5])
CUBE = np.arange(24.0).reshape(4, 2, 3)


def test_a_product_takes_and_gives_data_in_its_shape():
    posterior = sg.kron(TIME, FIELD).observe(CUBE, noise_variance=1)
    assert list(posterior.h) == [CUBE[t][cell] for t, cell in posterior.nodes]
    assert_array_equal(posterior.to_array(posterior.h), np.where(MASK, CUBE, np.nan))
    assert posterior.marginal(CUBE == 15).nodes == [(2, (1, 0))]


def test_the_nodes_of_a_product_keep_their_cells():
    model = sg.kron(FIELD, sg.kron(TIME, sg.iid(2))).condition({((0, 2), (1, 0)): 0.0})
    array = model.to_array(np.arange(len(model)))
    assert array.shape == (2, 3, 4, 2) and np.isfinite(array).sum() == len(model)
    assert [array[cell + pair] for cell, pair in model.nodes] == list(range(len(model)))


def test_a_table_is_matched_to_the_factors_of_a_product():
    model = sg.kron(sg.iid(["north", "south"]), sg.iid(3))
    table = pd.DataFrame([[4, 5, 6], [1, 2, 3]], ["south", "north"])
    for y in (table, table.stack()):
        assert model.observe(y, noise_variance=1).h.tolist() == [1, 2, 3, 4, 5, 6]
    with pytest.raises(sg.UnknownNodeError, match="'east'"):
        model.observe(table.rename({"south": "east"}), noise_variance=1)


def test_the_marginal_of_a_block_has_the_blocks_grid():
    joined = sg.join({"time": TIME, "field": FIELD, "last": sg.iid(1)})
    cells = [("field", cell) for cell in FIELD.nodes]
    for nodes in (cells, cells[::-1], cells[1:]):
        block = joined.marginal(nodes).observe(CUBE[1], noise_variance=1)
        expected = np.full((2, 3), np.nan)
        for _, cell in nodes:
            expected[cell] = FIELD.observe(
                [CUBE[1][cell] for _, cell in nodes], nodes=[c for _, c in nodes], noise_variance=1
            ).mean(cell)
        np.testing.assert_allclose(block.to_array(block.mean()), expected)
    for other in (joined, joined.marginal([*cells, ("last", 0)])):
        with pytest.raises(ValueError, match="needs a grid"):
            other.to_array(other.mean())


def test_a_product_and_a_block_interpolate_as_a_grid_does():
    product, points = sg.kron(TIME, sg.grid((2, 3), diagonal=1)), [[0.5, 1, 1.25], [3, 0.1, 2]]
    joined = sg.join({"level": sg.iid(1), "u": product})
    for model in (product, joined.marginal(joined.nodes[1:])):
        np.testing.assert_allclose(sg.interpolation(model, points) @ CUBE.ravel(), [7.25, 20.3])


def raster():
    coordinates = {"lat": [52.5, 51.5], "lon": [1.0, 2.0, 3.0], "crs": 4326}
    return xr.DataArray([[1, 2, np.nan], [4, 5, 6]], coordinates, ("lat", "lon"))


@pytest.mark.parametrize("turn", [lambda x: x, lambda x: x.T, lambda x: x[::-1, [2, 0, 1]]])
def test_like_returns_each_value_to_its_coordinates(turn):
    prior, like = sg.grid((2, 3), mask=raster().notnull()), turn(raster())
    field = sg.join({"field": prior}).observe([1, 2, 4, 5, 6], noise_variance=0).block("field")
    xr.testing.assert_allclose(field.to_array(field.mean(), like=like), like)
    draws = field.to_array(field.sample(4, rng=0), like=like)
    assert draws.dims == ("sample", *like.dims)
    xr.testing.assert_allclose(draws.mean("sample"), like)


def test_like_gives_numbered_cells_any_coordinates():
    like = raster().assign_coords(lon=[0, 2, 70])
    result = sg.grid((2, 3)).to_array(like.to_numpy().ravel(), like=like)
    xr.testing.assert_identical(result, like)


def test_like_may_run_against_a_fields_axis():
    prior, like = sg.matern((2, 3), range=3, origin=(51.5, 0.5)), raster().fillna(3)
    like["lon"] = [0.5, 1.5, 2.5]
    field = prior.observe(like, noise_variance=0)
    assert field.mean((0, 0)) == pytest.approx(4)
    xr.testing.assert_allclose(field.to_array(field.mean(), like=like), like)


def test_like_serves_a_model_that_is_no_grid():
    like = xr.DataArray([0, 0], {"tree": ["oak", "ash"]})
    result = sg.iid(["ash", "elm", "oak"]).to_array([1, 2, 3], like=like)
    xr.testing.assert_identical(result, like.copy(data=[3.0, 1.0]))


def test_like_must_fit():
    with pytest.raises(ValueError, match="like has shape"):
        sg.grid((3, 2)).to_array(np.zeros(6), like=raster())
    with pytest.raises(TypeError, match="DataArray"):
        sg.grid((2, 3)).to_array(np.zeros(6), like=np.zeros((2, 3)))
