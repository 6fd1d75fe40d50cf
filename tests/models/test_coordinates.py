"""Labels that name no nodes: coordinates, and the rows that a sparse matrix remembers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import sparseggm as sg

Y = [1.0, 2.0, 4.0, 8.0]
DAYS = pd.date_range("2024-02-27", periods=5)
MAP = xr.DataArray([[1.0, 2.0], [4.0, 8.0]], coords={"lat": [51.5, 50.5], "lon": [3.5, 4.5]})


def seen(model, y, *args, noise=1, **where):
    return model.observe(y, *args, noise_variance=noise, **where).h.round(12).tolist()


def named(labels):
    return pd.Index(labels, name="t")


@pytest.mark.parametrize(
    "index",
    [
        named(range(2001, 2005)),
        named([2001.0, 2002.0, 2003.0, 2004.0]),
        named([0.5, 1, 1.5, 2]),
        named([-1.0, 0.0, 1.0, 2.0]),
        named(np.float32([0.1, 0.2, 0.3, 0.4])),
        named(DAYS[:4].date),
        named(DAYS[:4] - DAYS[0]),
        named(pd.date_range("2023-01-01", periods=4, freq="MS")),
        named(pd.period_range("2023-01", periods=4, freq="M")),
    ],
)
def test_a_regular_coordinate_goes_by_position(index):
    y = pd.Series(Y, index)
    assert seen(sg.chain(4), y) == seen(sg.grid(4), y) == Y
    assert seen(sg.chain(4), y, noise=y[::-1]) == [1, 1, 1, 1]
    assert seen(sg.grid((4, 1)), y[::-1].to_frame()) == Y[::-1]
    for model, other in (
        (sg.chain(4), y[::-1]),
        (sg.chain(3), y.iloc[[0, 2, 3]]),
        (sg.grid((1, 4)), y.iloc[[1, 0, 2, 3]].to_frame().T),
    ):
        with pytest.raises(sg.UnknownNodeError, match="to_numpy"):
            seen(model, other)


@pytest.mark.parametrize(
    "index",
    [pd.RangeIndex(10, 14), named([1, 2, 3, 4]), named([4, 3, 2, 1]), named([1.0, 2.0, 3.0, 4.0])],
)
def test_row_numbers_and_ids_from_one_are_no_coordinate(index):
    y = pd.Series(Y, index)
    for model, data in ((sg.chain(4), y), (sg.grid((4, 1)), y.to_frame())):
        with pytest.raises(sg.UnknownNodeError):
            seen(model, data)


def test_columns_go_by_position_unless_some_are_nodes():
    for names in (["b", "c", "a"], [308, 309, 330]):
        assert seen(sg.iid(3), [1], pd.DataFrame([Y[:3]], columns=names)) == Y[:3]
    for names in ([1, 2, 3], [3, 2, 1]):
        with pytest.raises(sg.UnknownNodeError, match="3 is not a node"):
            seen(sg.iid(3), [1], pd.DataFrame([Y[:3]], columns=names))


def test_latitudes_that_count_down_to_zero_have_two_readings():
    y = MAP.assign_coords(lat=[1.0, 0.0], lon=[0.0, 1.0])
    for data in (y, y.stack(cell=["lat", "lon"])):
        with pytest.raises(ValueError, match="ambiguous"):
            seen(sg.grid((2, 2)), data)


def test_a_stacked_map_is_read_as_the_map():
    y, flipped = (array.stack(cell=["lat", "lon"]) for array in (MAP, MAP[::-1]))
    assert seen(sg.grid((2, 2)), y) == Y
    for noise in (flipped, MAP.T, MAP.stack(cell=["lon", "lat"])):
        assert seen(sg.grid((2, 2)), y, noise=noise) == [1, 1, 1, 1]


@pytest.mark.parametrize("rows", [[51.5, 50.5], [1.0, 0.0], DAYS[:2], ["n", "s"], [0, 1]])
def test_a_labelled_mask_gives_a_grid_its_axes(rows, tmp_path):
    y = xr.DataArray([[1.0, 2, 3], [-9999, 5, 6]], coords={"lat": rows, "lon": [7, 9, 20]})
    field = sg.grid((2, 3), diagonal=1, mask=y > 0)
    sg.save(tmp_path / "field.npz", field)
    assert field.nodes == [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2)]
    assert sg.interpolation(field, [[0, 0.5]]).toarray().tolist() == [[0.5, 0.5, 0, 0, 0]]
    for model in (field, sg.load(tmp_path / "field.npz"), pickle.loads(pickle.dumps(field))):
        for data in (y.to_numpy(), y, y.T, y[::-1, ::-1], y.T.stack(cell=["lon", "lat"])):
            assert seen(model, data) == [1, 2, 3, 5, 6]
        with pytest.raises(sg.UnknownNodeError):
            seen(model, y.assign_coords(lon=[8, 9, 10]))
    assert seen(sg.kron(sg.iid(1), field), y.T.expand_dims("time")) == [1, 2, 3, 5, 6]
    assert seen(sg.grid(3, mask=y[1] > 0), y[1, ::-1]) == [5, 6]


def test_a_sparse_matrix_refuses_another_order_and_never_reorders():
    table = pd.DataFrame({"y": [3.0, 1.0, 2.0], "x": [2.0, 0.0, 1.0]}, ["c", "a", "b"])
    model = sg.join({"u": sg.iid(["a", "b", "c"])})
    for H in (
        model.design({"u": table.index}),
        model.design({"u": table.index.to_series()}),
        sg.interpolation(sg.chain(3), table.x),
    ):
        assert seen(model, table.y, H) == seen(model, table.y, H.copy()) == [1, 2, 3]
        assert seen(model, table.y, H, noise=table.y.sort_index()) == [1, 1, 1]
        with pytest.raises(ValueError, match="reindex"):
            seen(model, table.y.sort_index(), H)
        with pytest.raises(ValueError, match="reindex"):
            model.constrain(H, table.y.sort_index())
        for A in (H, H.copy()):
            g = sg.Gaussian([1, 2, 3], np.eye(3)).transform(A, nodes=["a", "b", "c"])
            assert g.mean().tolist() == [3, 1, 2]


def test_an_index_that_only_lists_nodes_goes_by_position():
    y = pd.Series(Y, DAYS[:4])
    model = sg.join({"month": sg.iid([2, 3]), "day": sg.iid(y.index)})
    assert seen(model, y, model.design({"month": y.index.month})) == [7, 8, 0, 0, 0, 0]
    H = model.design({"month": y.index.month, "day": y.index})
    assert seen(model, y, H) == [7, 8, *Y]
    with pytest.raises(ValueError, match="reindex"):
        seen(model, y[::-1], H)


def test_a_table_of_one_column_is_that_column():
    model, table = sg.iid(["a", "b"]), pd.DataFrame({"y": [2.0, 1.0]}, ["b", "a"])
    for y in (table, xr.DataArray(table), pl.DataFrame({"y": [1.0, 2.0]})):
        for where in ({}, {"nodes": ["a", "b"]}, {"H": pd.DataFrame(np.eye(2), ["a", "b"])}):
            assert seen(model, y, **where) == [1, 2]
            assert seen(model, y, noise=y, **where) == [1, 1]


def test_messages_name_the_remedy_for_each_reading():
    with pytest.raises(sg.UnknownNodeError, match=r"astype\(int\)"):
        seen(sg.iid([7, 9]), pd.Series({"9": 1.0, "7": 2.0}))
    with pytest.raises(sg.UnknownNodeError, match=r"astype\(str\)"):
        seen(sg.iid(["7", "9"]), [1.0], nodes=[9])
    with pytest.raises(ValueError, match=r"by row label.*sort_index.*by position.*to_numpy"):
        seen(sg.iid(2), pd.Series([1.0, 2.0], [1, 0]), pd.DataFrame(np.eye(2)))
