"""The rule for labelled data, case by case, and missing values in every container."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import sparseggm as sg
from tests.models.forms import C

ABC = ["a", "b", "c"]
MODEL = sg.GraphicalModel(C, nodes=ABC)
B = np.triu(C, 1)


def shuffles(matrix):
    table = pd.DataFrame(matrix, ABC, ABC)
    both = table.iloc[[2, 0, 1], [2, 0, 1]]
    return both, table.iloc[[1, 0, 2], [2, 0, 1]], both.reset_index(drop=True)


@pytest.mark.parametrize(("J", "weights"), [*zip(shuffles(C), shuffles(B), strict=True)])
def test_square_tables_are_matched_on_both_axes(J, weights):
    assert_allclose(sg.GraphicalModel(J, nodes=ABC).J.toarray(), C)
    assert_allclose(MODEL.with_parameters(J).J.toarray(), C)
    assert_allclose(sg.Gaussian(0, J, nodes=ABC).covariance(ABC), C)
    assert_allclose(sg.GaussianDAG(weights, noise_variance=1, nodes=ABC).weights.toarray(), B)


def test_the_rows_of_a_linear_map_are_matched_to_its_nodes():
    A, b = pd.DataFrame([[1], [2]], ["v", "u"]), pd.Series({"v": 10, "u": 20})
    for make in (sg.Gaussian.from_linear, sg.Gaussian(0, [[1]]).transform):
        g = make(A, b, nodes=["u", "v"])
        assert (g.mean().tolist(), g.variance().tolist()) == ([20, 10], [4, 1])


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_a_mask_of_any_type_is_matched_by_its_index(dtype):
    mask = pd.Series({"c": True, "b": False, "a": False}, dtype=dtype)
    assert MODEL.marginal(mask).nodes == ["c"]


@pytest.mark.parametrize("nodes", [[1, 0], ["b", "a"]])
def test_the_columns_of_one_table_pair_up_by_row(nodes):
    model = sg.GraphicalModel(C, nodes=None if nodes[0] == 1 else ABC)
    table = pd.DataFrame({"node": nodes, "value": [8.0, 20.0]})
    assert_allclose(model.condition(table.node, table.value).mean(), [2])
    assert_allclose(model.observe(table.value, nodes=table.node, noise_variance=0).mean()[2], 2)


def test_row_numbers_are_not_taken_for_nodes():
    y = pd.Series([10.0, 20.0, 30.0])
    posterior = sg.GraphicalModel(C).observe(y, nodes=[1, 0, 0], noise_variance=1)
    assert posterior.h.tolist() == [50, 10, 0]


def test_a_series_over_other_nodes_is_not_read_by_position():
    y = pd.Series({"a": 1.0, "b": 2.0})
    assert MODEL.observe(y, nodes=["b", "c"], noise_variance=1).h.tolist() == [0, 2, 0]
    assert MODEL.observe(y, nodes=pd.Series(["b", "a"]), noise_variance=1).h.tolist() == [1, 2, 0]


def test_a_set_of_nodes_takes_nothing_by_position():
    for y, noise in (({"a": 1, "b": 2}, [1, 2]), (pd.Series([1, 2]), 1)):
        with pytest.raises(TypeError, match="set has no order"):
            MODEL.observe(y, nodes={"a", "b"}, noise_variance=noise)


def test_boolean_keys_are_labels_and_no_mask():
    model = sg.GraphicalModel(np.eye(2), {False: 1, True: 2}, nodes=[True, False])
    assert model.h.tolist() == [2, 1]
    assert model.to_dag().intervene(values={False: 0.0}).nodes == [True]


def h_of(posterior):
    return posterior.h.round(12).tolist()


@pytest.mark.parametrize(
    ("y", "nodes", "message"),
    [
        (pd.Series({"a": 1, "B": 2}), ["a", "b"], "'B' is not a node"),
        (pd.Series({"A": 1, "B": 2}), ["a", "b"], "'A' is not a node"),
        (pd.Series([1, 2], [7, 9]), ["a", "b"], "to_numpy"),
        (pd.Series([1, 2], ["a", "a"]), ["a", "b"], "repeat"),
        (pd.Series([1, 2], [1, 0]), pd.Series(["a", "b"]), "ambiguous"),
        (pd.Series([1, 2], ["p", "q"]), pd.Series(["a", "b"], ["p", "r"]), "'p' is not a node"),
    ],
)
def test_labels_that_fail_to_match_are_refused(y, nodes, message):
    with pytest.raises((ValueError, sg.UnknownNodeError), match=message):
        MODEL.observe(y, nodes=nodes, noise_variance=1)


def test_row_numbers_that_could_be_nodes_are_refused():
    model, y = sg.iid(9), pd.Series([1.0, 2.0, 3.0])
    for values, nodes in ((y, [2, 0, 1]), (y.set_axis([3, 5, 8]), [0, 1, 3]), (y, [5, 6])):
        for call in (
            partial(model.observe, values, nodes=nodes, noise_variance=1),
            partial(model.condition, nodes, values),
        ):
            with pytest.raises(ValueError, match="columns of one table"):
                call()


def test_a_named_index_is_labels_even_if_it_counts_from_zero():
    model, y = sg.iid([2, 0, 1]), pd.Series([10.0, 20.0, 30.0])
    with pytest.raises(ValueError, match="rename_axis"):
        model.observe(y, noise_variance=1)
    assert h_of(model.observe(y.rename_axis("node"), noise_variance=1)) == [30, 10, 20]
    assert h_of(MODEL.observe(y, noise_variance=1)) == [10, 20, 30]
    with pytest.raises(sg.UnknownNodeError, match="0 is not a node"):
        sg.iid([1, 2, 3]).observe(y.rename_axis("node"), noise_variance=1)


def test_an_index_may_list_its_own_nodes_with_repeats():
    y = pd.Series([1.0, 2.0, 4.0], ["c", "a", "c"])
    assert h_of(MODEL.observe(y, nodes=y.index, noise_variance=y * 0 + 1)) == [2, 0, 5]


def test_plain_noise_is_refused_beside_a_y_that_moves():
    y, H = pd.Series({"c": 4.0, "a": 1.0, "b": 2.0}), pd.DataFrame(np.eye(3), ABC, ABC)
    for where in ({}, {"nodes": ABC}, {"H": H}):
        for noise in ([4, 1, 2], pd.Series([4, 1, 2])):
            with pytest.raises(ValueError, match="noise_variance is ambiguous"):
                MODEL.observe(y, noise_variance=noise, **where)
        assert h_of(MODEL.observe(y, noise_variance=[2, 2, 2], **where)) == [0.5, 1, 2]
        assert h_of(MODEL.observe(y.sort_index(), noise_variance=[1, 2, 4], **where)) == [1, 1, 1]


def test_rows_that_y_leaves_out_are_not_observed():
    H = pd.DataFrame(np.eye(3), ["p", "q", "r"], ABC)
    for y in ({"r": 3.0, "p": 1.0}, pd.Series({"r": 3.0, "p": 1.0})):
        assert h_of(MODEL.observe(y, H, noise_variance=1)) == [1, 0, 3]
    with pytest.raises(ValueError, match="H has no 's'"):
        MODEL.observe(pd.Series({"p": 1, "q": 2, "s": 3}), H, noise_variance=1)
    with pytest.raises(ValueError, match="b must be finite, but is not in row 'q'"):
        MODEL.constrain(H, {"r": 3.0, "p": 1.0})
    with pytest.raises(ValueError, match="no labels for its keys"):
        MODEL.observe({"r": 3.0, "p": 1.0, "q": 0.0}, np.eye(3), noise_variance=1)


def test_a_short_column_is_refused():
    table = pd.DataFrame({"node": ABC, "y": [1.0, 2.0, 3.0]})
    for where in ({"nodes": table.node}, {"H": pd.DataFrame(np.eye(3))}):
        with pytest.raises((ValueError, sg.UnknownNodeError)):
            MODEL.observe(table.y[:2], noise_variance=1, **where)
        assert h_of(MODEL.observe(table.y[1:], noise_variance=1, **where)) == [0, 2, 3]


def test_the_levels_of_an_index_are_matched_by_name():
    index = pd.MultiIndex.from_product([[0, 1], [0, 1]], names=["site", "day"])
    y, H = pd.Series([1.0, 2.0, 3.0, 4.0], index), pd.DataFrame(np.eye(4), index)
    assert h_of(sg.iid(4).observe(y.swaplevel().sort_index(), H, noise_variance=1)) == [1, 2, 3, 4]


def test_numerals_in_another_order_are_not_read_by_position():
    model, x = sg.iid(2, precision=[1, 9]), np.array([[1.0, 2.0]])
    for table in (pd.DataFrame(x, columns=["0", "1"]), pl.DataFrame(x)):
        assert model.logpdf(table) == model.logpdf(x)
        with pytest.raises(sg.UnknownNodeError):
            model.logpdf(table[list(table.columns)[::-1]])


def test_labels_may_be_the_names_of_attributes():
    names = ["dims", "indexes", "levels", "mask", "iter_rows"]
    model, y = sg.iid(names), pd.Series([1.0, 2.0, 3.0, 4.0, 5.0], names)[::-1]
    assert h_of(model.observe(y, noise_variance=1)) == [1, 2, 3, 4, 5]
    assert model.predict(y.to_frame().T)[1] == [55]
    assert model.marginal(y > 4).nodes == ["iter_rows"]


def test_a_dimension_with_no_index_has_its_other_coordinates():
    coords = {"site": ("obs", ["c", "a", "b"]), "height": ("obs", [0.5, 0.25, 2.5])}
    y = xr.DataArray([3.0, 1.0, 2.0], dims="obs", coords=coords)
    assert h_of(MODEL.observe(y, noise_variance=1)) == [1, 2, 3]
    y = y.assign_coords(day=("obs", [5, 5, 6]))
    assert h_of(MODEL.observe(y[::-1], nodes=y.site, noise_variance=1)) == [1, 2, 3]
    with pytest.raises(sg.UnknownNodeError):
        MODEL.observe(y, noise_variance=1)


def test_a_polars_table_gives_its_moments():
    table = pl.DataFrame({"u": [1.0, 2.0, 6.0], "v": [1.0, 4.0, 1.0]})
    g = sg.Gaussian(table["v", "u"].mean(), table.corr())
    assert g.nodes == ["u", "v"] and g.mean().tolist() == [3, 2]


def test_a_plain_term_is_refused_beside_terms_that_move():
    joined = sg.join({"u": MODEL, "v": MODEL, "w": MODEL})
    ids = pd.Series(["a", "b"], ["p", "q"])
    with pytest.raises(ValueError, match=r"terms\['w'\] is ambiguous"):
        joined.design({"u": ids, "v": ids[::-1], "w": ["a", "b"]})
    with pytest.raises(ValueError, match="same number of rows"):
        joined.design({"u": ids, "v": ids[1:]})


def test_a_numbered_model_takes_ascending_times_by_position():
    days = pd.date_range("2024-02-28", periods=3)
    for index in (days, days.to_period(), [0.5, 1.0, 1.5]):
        y = pd.Series([1.0, 2.0, 4.0], index)
        assert h_of(sg.chain(3).observe(y, noise_variance=y[::-1])) == [1, 1, 1]
        with pytest.raises(sg.UnknownNodeError):
            sg.chain(3).observe(y[::-1], noise_variance=1)
    y = pd.Series([1.0, 2.0, 4.0], days)
    with pytest.raises(ValueError, match="do not match those of y"):
        sg.chain(3).observe(y, noise_variance=y.shift(freq="D"))


def test_grid_shaped_data_follow_their_cell_numbers():
    image, field = np.arange(1.0, 7).reshape(2, 3), sg.grid((2, 3), diagonal=1)
    array = xr.DataArray(image, coords={"i": [0, 1], "j": [0, 1, 2]})
    for y in (array[::-1, [2, 0, 1]], pd.DataFrame(image).iloc[::-1, ::-1], pl.DataFrame(image)):
        assert h_of(field.observe(y, noise_variance=1)) == [1, 2, 3, 4, 5, 6]
        assert field.logpdf(y) == field.logpdf(image)
    assert field.marginal(array[::-1] > 4).nodes == [(1, 1), (1, 2)]
    assert sg.grid((2, 3), mask=array[::-1] > 4).nodes == [(1, 1), (1, 2)]
    stacked = array.stack(cell=["i", "j"])[::-1]
    assert field.to_array(stacked).tolist() == image.tolist()
    assert field.to_array(stacked.expand_dims("draw").T).tolist() == [image.tolist()]
    with pytest.raises(ValueError, match=r"grid's shape \(2, 3\)"):
        field.observe(array.T, noise_variance=1)


def test_noise_follows_the_coordinates_of_a_map():
    y = xr.DataArray([[1.0, 2.0], [4.0, 8.0]], coords={"lat": [51.5, 50.5], "lon": [3.5, 4.5]})
    for noise in (y, y.T, y[::-1], y[:, ::-1].T, y.T.drop_vars(["lat", "lon"])):
        assert h_of(sg.grid((2, 2)).observe(y, noise_variance=noise)) == [1, 1, 1, 1]
    with pytest.raises(ValueError, match="do not match those of y"):
        sg.grid((2, 2)).observe(y, noise_variance=y.assign_coords(lon=[4.5, 5.5]))


class Column(np.ma.MaskedArray):
    pass


@pytest.mark.parametrize(
    "y",
    [
        Column([1, 2, -99, 4], mask=[0, 0, 1, 0]),
        [[1, 2], np.ma.masked_equal([-99, 4], -99)],
        [[1, 2], [np.ma.masked, 4]],
        [1, 2, np.ma.array(-99, mask=True), 4],
        np.ma.array([1, 2, "n/a", 4], object, mask=[0, 0, 1, 0]),
        [1, 2, None, 4],
        [[1, 2], [pd.NA, 4]],
        [[1, 2], pd.array([None, 4])],
        pd.Series([1, 2, None, 4], dtype="Int64"),
        pd.Series([1, 2, None, 4], dtype="category"),
        pd.DataFrame({"u": pd.array([1, None]), "v": [2.0, 4.0]}),
        {(1, 1): 4, (0, 0): 1, (0, 1): 2, (1, 0): None},
        pl.Series([1, 2, None, 4]),
        pl.DataFrame({"u": [1, None], "v": [2.0, 4.0]}),
    ],
)
def test_missing_values_stay_missing(y):
    field = sg.grid((2, 2), diagonal=1)
    posterior = field.observe(y, noise_variance=1)
    assert h_of(posterior) == [1, 2, 0, 4] and posterior.J.diagonal().tolist() == [4, 4, 3, 4]
    with pytest.raises(ValueError, match=r"missing or NaN at node \(1, 0\)"):
        field.logpdf(y)


@pytest.mark.parametrize(
    "nodes",
    [
        np.ma.array([0, 1, 2], mask=[0, 1, 0]),
        pd.Series([0, None, 2], dtype="Int64"),
        pd.Series([0, None, 2], dtype="category"),
        pd.Series([True, None, False], dtype="boolean"),
        pl.Series([0, None, 2]),
        pl.Series([True, None, False]),
    ],
)
def test_a_missing_label_names_no_node(nodes):
    model = sg.iid(3)
    for call in (model.mean, lambda nodes: sg.join({"u": model}).design({"u": nodes})):
        with pytest.raises((ValueError, sg.UnknownNodeError)):
            call(nodes)


def test_a_masked_parameter_is_refused():
    with pytest.raises(ValueError, match="precision must be finite"):
        sg.chain(3, precision=np.ma.array(2.0, mask=True))
    with pytest.raises(ValueError, match="every lag"):
        sg.autoregressive(20, pd.Series({1: 0.5, 12: 0.3}))


def test_the_rows_of_a_table_are_tuples_of_labels():
    model = sg.kron(MODEL, sg.iid(2))
    columns = {"site": ["c", "a"], "time": [1, 0]}
    for table in (pd.DataFrame(columns), pl.DataFrame(columns)):
        assert model.marginal(table).nodes == [("c", 1), ("a", 0)]
    assert MODEL.marginal(xr.DataArray(["c", "a"])).nodes == ["c", "a"]


def test_an_estimator_from_one_node_takes_its_column():
    estimate, table = MODEL.estimator("a", "b"), pd.DataFrame({"b": [1.0, 2.0]}, ["p", "q"])
    for column in (table.b, table[["b"]], pl.Series(table.b.to_numpy()), pd.Series([1.0, 2.0])):
        assert_allclose(estimate(column), estimate([1.0, 2.0]))
    assert estimate(table.loc["q"]) == estimate(2.0)


def test_a_linear_map_gives_the_labels_of_its_rows():
    A, b = pd.DataFrame([[1], [2]], ["v", "u"]), pd.Series({"u": 20, "v": 10})
    for make in (sg.Gaussian.from_linear, sg.Gaussian(0, [[1]]).transform):
        for g in (make(A, b), make(A.to_numpy(), b[::-1]), make(A.reset_index(drop=True), b[::-1])):
            assert g.nodes == ["v", "u"]
            assert (g.mean().tolist(), g.variance().tolist()) == ([10, 20], [1, 4])
        assert make(A.set_axis(["v", "v"])).nodes == [0, 1]


def test_a_vector_gives_its_labels_to_a_plain_matrix():
    v = pd.Series({"c": 1.0, "a": 2.0, "b": 3.0})
    for model in (
        sg.GraphicalModel(C, v),
        sg.GraphicalModel(C, mean=v),
        sg.iid(3, precision=v),
        sg.Gaussian(v, C),
        sg.GaussianDAG(B, noise_variance=v),
    ):
        assert model.nodes == ["c", "a", "b"]
    assert h_of(sg.GraphicalModel(C, v.set_axis([2, 0, 1]))) == [2, 3, 1]
    table = pd.DataFrame({"id": [2, 0, 1], "p": [1.0, 2.0, 4.0]})
    assert sg.iid(table.id, precision=table.p).J.diagonal().tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    ("neighbours", "counties", "column"),
    [("ncCC89.gal", "sids2.csv", "SIDR74"), ("nat_queen.gal", "nat_1990.csv", "HR90")],
)
def test_a_table_joins_its_map_by_ids(data, neighbours, counties, column):
    G, table = sg.read_graph(data / "graphs" / neighbours), pd.read_csv(data / "graphs" / counties)
    table = table.sample(frac=1, random_state=0)
    rate = dict(zip(table.FIPSNO, table[column], strict=True))
    prior, by_id = sg.icar(G), table.set_index("FIPSNO")[column]
    expected = prior.observe([rate[node] for node in G], noise_variance=1).mean()
    joined, polars = sg.join({"u": prior}), pl.read_csv(data / "graphs" / counties)
    for posterior in (
        prior.observe(by_id, noise_variance=1),
        prior.observe(by_id.to_xarray(), noise_variance=1),
        prior.observe(table[column], nodes=table.FIPSNO, noise_variance=1),
        prior.observe(polars[column], nodes=polars["FIPSNO"], noise_variance=1),
        joined.observe(table[column], joined.design({"u": table.FIPSNO}), noise_variance=1),
    ):
        assert_allclose(posterior.mean(), expected, atol=1e-9)
    with pytest.raises(sg.UnknownNodeError):
        prior.observe(by_id.rename(index=str), nodes=list(G), noise_variance=1)
