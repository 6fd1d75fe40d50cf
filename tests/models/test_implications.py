"""Tests of independences against data."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sparseggm as sg

ARCS = nx.DiGraph(map(tuple, ["ab", "ac", "bd", "cd", "de"]))
DAG = sg.GaussianDAG(nx.to_scipy_sparse_array(ARCS), noise_variance=1, intercept=9, nodes=ARCS)
GRAPH = sg.IndependenceGraph(ARCS)


def samples(count, rng=0):
    return pd.DataFrame(DAG.sample(count, rng=rng), columns=list(ARCS))


def test_each_row_is_the_t_test_of_a_regression_with_holms_adjustment():
    sm = pytest.importorskip("statsmodels.api")
    data = samples(40).eval("e = e + 0.6 * a")
    tests = GRAPH.check_independences(data)
    assert [tuple(row[:3]) for row in tests.values] == list(GRAPH.independences())
    for a, b, given, correlation, p_value, _ in tests.values:
        fit = sm.OLS(data[a], sm.add_constant(data[[b, *given]])).fit()
        t = fit.tvalues[b]
        assert_allclose([correlation, p_value], [t / np.sqrt(t**2 + fit.df_resid), fit.pvalues[b]])
    assert_allclose(tests.adjusted_p_value, sm.stats.multipletests(tests.p_value, method="holm")[1])


def test_true_independences_have_uniform_p_values_even_with_few_samples():
    draws = DAG.sample(400 * 6, rng=0).reshape(400, 6, 5)
    p = np.array([DAG.check_independences(data).p_value for data in draws])
    assert stats.kstest(p, "uniform").pvalue.min() > 0.01


def test_a_missing_arc_is_found():
    tests = GRAPH.check_independences(samples(2000).eval("e = e + 0.3 * a"))
    assert tests.loc[tests.p_value.idxmin(), "a":"b"].tolist() == ["a", "e"]
    assert tests.adjusted_p_value.min() < 1e-6


def test_columns_are_matched_by_name_and_excluded_ones_are_not_read():
    data = samples(30)
    expected = GRAPH.check_independences(data, exclude="b")
    assert expected[["a", "b"]].sum(axis=1).tolist() == ["ae", "ce"]
    for table in (
        data[list("edca")].assign(name="text"),
        data.assign(b=np.nan).to_numpy(),
        data.drop(columns="b").to_numpy().tolist(),
        1e-170 * data,
        1e170 * data,
    ):
        pd.testing.assert_frame_equal(GRAPH.check_independences(table, exclude="b"), expected)


def test_a_complete_graph_has_nothing_to_test():
    tests = sg.IndependenceGraph(nx.complete_graph("abcde")).check_independences(samples(3))
    assert tests.shape == (0, 6)


def test_numbered_nodes_out_of_order_need_named_columns():
    graph, data = sg.IndependenceGraph(nx.DiGraph([(0, 2), (1, 2)])), samples(9).to_numpy()[:, :3]
    for table in (data, pd.DataFrame(data)):
        with pytest.raises(ValueError, match="ambiguous"):
            graph.check_independences(table)
    tests = graph.check_independences(pd.DataFrame(data).rename_axis(columns="node"))
    assert_allclose(tests.correlation, np.corrcoef(data.T)[0, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.drop(columns="c"), "no column 'c'.*exclude"),
        (lambda data: data.rename(columns=str.upper), "no column 'a'. Rename"),
        (lambda data: data.assign(c=data.c.shift()), "'c'.* row 0"),
        (lambda data: data.assign(c=1.5), "'c' is constant"),
        (lambda data: data.assign(c="x"), "'c'"),
        (lambda data: data.assign(c=data.a + data.b), r"\['a', 'b', 'c'.* are collinear"),
        (lambda data: data[list("abcdec")], "'c' is listed twice"),
        (lambda data: data[:4], "needs 5, but data has 4"),
        (lambda data: data[:0], "Too few samples"),
        (lambda data: data.to_numpy()[:, :3], "has 3 columns"),
        (lambda data: data.a, "a row per sample"),
    ],
)
def test_bad_data_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        GRAPH.check_independences(change(samples(20)))


def test_too_many_pairs_are_refused_before_any_search():
    with pytest.raises(MemoryError, match="each pair of 100,000 nodes"):
        sg.chain(100_000).check_independences(np.zeros((3, 100_000)))
