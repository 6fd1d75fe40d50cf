"""Quantiles, probabilities and summaries, against SciPy's normal distribution."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sparseggm as sg
from tests.models.forms import dense_rows, marginal_of, proper

FORMS = {
    "graphical": lambda model: model,
    "covariance": lambda model: model.to_gaussian(),
    "directed": lambda model: model.to_dag(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("build", [proper, dense_rows, marginal_of(proper, 11)])
def test_every_form_agrees_with_scipy(build, form):
    model, expected = build(rng := np.random.default_rng(0))
    model, x = FORMS[form](model), rng.normal(size=len(model))
    normal, some = stats.norm(expected.mean, np.sqrt(expected.variance)), [3, 1]
    nodes = [model.nodes[k] for k in some]
    assert_allclose(model.quantile(0.1), normal.ppf(0.1))
    assert_allclose(model.quantile([0.1, 0.7], nodes), normal.ppf([[0.1], [0.7]])[:, some])
    assert_allclose(model.cdf(0.2), normal.cdf(0.2))
    assert_allclose(model.cdf(x), normal.cdf(x))
    assert_allclose(model.cdf(x[some], nodes), normal.cdf(x)[some])
    assert_allclose(model.cdf(model.quantile([0.1, 0.7], nodes), nodes), [[0.1, 0.1], [0.7, 0.7]])
    table = model.summary(level=0.8)
    assert list(table) == ["mean", "std", "lower", "upper"]
    assert_allclose(table.T, [normal.mean(), normal.std(), *normal.interval(0.8)])


def test_one_label_drops_its_axis():
    model = sg.Gaussian([1, 2], np.diag([4, 9]), nodes=["a", "b"])
    assert (model.quantile(0.5, "b"), model.cdf(2, "b")) == (2.0, 0.5)
    assert type(model.quantile(0.5, "b")) is type(model.cdf(2, "b")) is float
    assert_array_equal(model.cdf([-np.inf, 2, np.inf], "b"), [0, 0.5, 1])
    assert_array_equal(model.quantile([0, 0.5, 1], "b"), [-np.inf, 2, np.inf])
    assert list(model.summary("b").index) == ["b"]


def test_thresholds_are_matched_by_label():
    model = sg.Gaussian([1, 2, 3], np.eye(3), nodes=["a", "b", "c"])
    x = pd.Series({"c": 3, "a": 1, "b": 2})
    assert_array_equal(model.cdf(x), [0.5] * 3)
    assert_array_equal(model.cdf(x, ["b", "c"]), [0.5] * 2)
    grid, image = sg.grid((2, 3), diagonal=1), np.arange(6.0).reshape(2, 3)
    assert_array_equal(grid.cdf(image), grid.cdf(image.ravel()))


def test_a_node_with_no_variance_is_a_step():
    model = sg.iid(2).constrain([1, 0], 3)
    assert_array_equal(model.quantile([0, 0.3, 1], 0), [3, 3, 3])
    assert_array_equal(model.cdf([2.9, 3, 3.1], 0), [0, 1, 1])
    assert list(model.summary().loc[0]) == [3, 0, 3, 3]


def labelled_models():
    grid, names = sg.grid((2, 3), diagonal=1, mask=[[1, 0, 1], [1, 1, 1]]), sg.iid(["b", "a"])
    joined = sg.join({"beta": names, "none": sg.iid(0), "u": sg.iid(3), ("f", 1): grid})
    yield from (grid, names, joined, sg.kron(grid, names), sg.join({"in": joined, "u": names}))
    yield from (sg.iid(3), sg.grid(3, diagonal=1), sg.iid(2, covariance=np.eye(2)))
    yield from (sg.iid([(1, 2), (0, 1)]), sg.iid([(1, 2), (1,), "a"]), sg.iid(np.arange(1, 3000)))
    yield sg.chain(pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-05"]), diagonal=1)
    yield from (sg.chain([0.5, 1.0, 4.0], diagonal=1), sg.matern((2, 3), range=3))
    yield sg.iid(pd.date_range("2020", periods=3))


@pytest.mark.parametrize("model", list(labelled_models()))
def test_a_summary_is_indexed_by_the_labels(model):
    model = model.with_parameters(mean=np.arange(len(model)))
    assert list(model.summary().index) == list(model.nodes)
    assert list(model.summary(model.nodes[::-2]).index) == list(model.nodes[::-2])
    assert model.summary([]).shape == (0, 4)
    assert_array_equal(model.cdf(model.summary()["mean"].iloc[::-1]), 0.5)


def test_a_summary_selects_blocks_and_is_the_users_own():
    model = sg.join({"u": sg.iid(2), "beta": sg.iid(["slope", "level"], precision=[4, 1])})
    table = model.summary()
    assert table.loc["beta"]["std"].to_dict() == {"slope": 0.5, "level": 1}
    table.iloc[:] = 7.0
    assert not model.mean().any()


def test_a_grids_summary_makes_no_object_per_node():
    model = sg.grid((40, 500), diagonal=1)
    model.summary()
    tracemalloc.start()
    table, objects = model.summary(), tracemalloc.take_snapshot().traces
    tracemalloc.stop()
    assert len(objects) < len(table) / 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.quantile(95), "q must be a probability"),
        (lambda model: model.quantile([0.5, np.nan]), "q must be a probability"),
        (lambda model: model.summary(level=1), "level must be"),
        (lambda model: model.summary(level=[0.5, 0.9]), "level must be"),
        (lambda model: model.cdf(np.nan), "NaN"),
        (lambda model: model.cdf([1, 2]), "length 3"),
        (lambda model: model.cdf([1, 2, 3], [0, 1]), "x has shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(sg.iid(3))


def test_only_a_summary_needs_pandas(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert sg.iid(1).quantile(0.5, 0) == 0
    with pytest.raises(ImportError, match="pip install"):
        sg.iid(1).summary()
