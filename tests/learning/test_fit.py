from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import LinAlgWarning

import sparseggm as sg
from sparseggm.linalg import covariance_selection
from sparseggm.structure.cliques import chordal_cliques
from sparseggm.structure.pattern import Pattern


def correlated(count, n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, n)) @ (np.eye(n) + rng.normal(size=(n, n)) / n**0.5) + 5


def check_is_the_maximum(model, data, graph, tolerance=1e-8):
    """It is, exactly when J lies on the graph and its inverse matches the sample there."""
    n, J, S = data.shape[1], model.J.toarray(), np.atleast_2d(np.cov(data.T, ddof=0))
    linked = nx.to_numpy_array(graph, range(n)) + np.eye(n) > 0
    assert np.linalg.eigvalsh(J * np.sqrt(np.outer(S.diagonal(), S.diagonal())))[0] > 0
    assert not J[~linked].any()
    error = (np.linalg.inv(J) - S) / np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    assert np.abs(error[linked]).max() < tolerance
    assert_allclose(model.mean(), data.mean(axis=0))


def test_marks(data):
    marks = pd.read_csv(data / "networks" / "marks.csv")
    cliques = ["mechanics", "vectors", "algebra"], ["statistics", "analysis", "algebra"]
    butterfly = nx.Graph(pair for clique in cliques for pair in combinations(clique, 2))
    model = sg.fit(marks, butterfly)
    assert model.nodes == list(marks.columns)
    deviance = 2 * (sg.fit(marks).logpdf(marks).sum() - model.logpdf(marks).sum())
    assert deviance == pytest.approx(0.8957120, abs=1e-7)
    published = [0.00524, 0.01035, 0.02849, 0.00982, 0.00644]
    assert_allclose(sg.fit(marks, butterfly, ddof=1).J.diagonal(), published, atol=5e-6)


@given(st.integers(1, 12), st.floats(0, 1), st.integers(0, 1000), st.booleans())
def test_any_graph(n, density, seed, triangulated):
    graph, data = nx.gnp_random_graph(n, density, seed), correlated(20, n, seed)
    graph = nx.complete_to_chordal_graph(graph)[0] if triangulated else graph
    check_is_the_maximum(sg.fit(data, graph), data, graph)

    links = nx.to_scipy_sparse_array(nx.compose(graph, nx.Graph((v, v) for v in graph)), range(n))
    groups = chordal_cliques(Pattern(links.indptr.astype("i4"), links.indices.astype("i4")))
    assert (groups is not None) == nx.is_chordal(graph)
    if groups:
        found = [sorted(clique) for group in groups for clique in group.members.tolist()]
        assert sorted(found) == sorted(map(sorted, nx.find_cliques(graph)))


@pytest.mark.parametrize(
    ("side", "diagonal", "count"), [(15, 0.1, 500), (10, 0.1, 4), (8, 1e-5, 50), (10, 1e-9, 100)]
)
@pytest.mark.filterwarnings("ignore:J is ill-conditioned", "ignore:fit did not reach")
def test_grids_with_few_samples_or_strong_correlations(side, diagonal, count):
    data = sg.grid((side, side), diagonal=diagonal).sample(count, rng=0)
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))
    check_is_the_maximum(sg.fit(data, graph), data, graph, max(1e-8, 1e-14 / diagonal))


def test_a_large_graph_needs_no_dense_step(monkeypatch):
    monkeypatch.delattr(covariance_selection._Problem, "newton")
    monkeypatch.delattr(covariance_selection._Problem, "regress")
    truth = sg.grid((20, 20), diagonal=0.1)
    model = sg.fit(truth.sample(2000, rng=0), truth)
    assert model.nodes == truth.nodes
    assert sg.kl_divergence(truth, model) < 0.5  # about unknowns / (2·samples)


def test_units_do_not_matter():
    data, units = correlated(30, 5), np.array([1e-30, 1, 1e8, 1e40, 3])
    plain, scaled = (sg.fit(values, nx.cycle_graph(5)) for values in (data, data * units))
    assert_allclose(scaled.J.toarray() * np.outer(units, units), plain.J.toarray(), atol=1e-8)


def test_ways_to_give_the_graph():
    data, edges = correlated(30, 5), [(3, 0), (0, 1), (1, 2), (2, 3)]
    expected = sg.fit(data, nx.Graph(edges))
    assert expected.nodes == range(5)
    assert expected.is_separated(4, range(4))
    adjacency = nx.to_scipy_sparse_array(expected.graph, weight=None)
    for graph in edges, nx.MultiGraph([*edges, (0, 0), (1, 0)]), adjacency, adjacency.toarray():
        assert_allclose(sg.fit(data, graph).J.toarray(), expected.J.toarray())
    named = sg.fit(data, nx.relabel_nodes(expected.graph, dict(enumerate("edcba"))))
    assert named.nodes == list("edcba")
    assert_allclose(named.J.toarray(), expected.J.toarray())
    assert_allclose(sg.fit(data, ddof=1).J.toarray(), np.linalg.inv(np.cov(data.T)))


@pytest.mark.parametrize(
    ("count", "graph"),
    [
        (1, nx.empty_graph(6)),
        (2, nx.path_graph(6)),
        (2, nx.cycle_graph(6)),
        (3, nx.wheel_graph(6)),
        (3, nx.convert_node_labels_to_integers(nx.grid_2d_graph(10, 10))),
        (6, nx.complete_graph(6)),
    ],
)
def test_too_few_samples(count, graph):
    with pytest.raises(sg.NotPositiveDefiniteError, match="Too few samples"):
        sg.fit(correlated(count, len(graph)), graph)


def test_a_cycle_whose_edges_are_each_possible_but_not_together():
    """Columns in a plane, in order round less than half a turn: Buhl (1993)."""
    plane, angles = np.array([[1, -1, 0] / np.sqrt(2), [1, 1, -2] / np.sqrt(6)]), np.arange(4) * 0.7
    data = plane.T @ [np.cos(angles), np.sin(angles)]
    with pytest.raises(sg.NotPositiveDefiniteError, match="no maximum"):
        sg.fit(data, nx.cycle_graph(4))
    shuffled = data[:, [0, 2, 1, 3]]
    check_is_the_maximum(sg.fit(shuffled, nx.cycle_graph(4)), shuffled, nx.cycle_graph(4))


@pytest.mark.parametrize(
    ("column", "graph", "message"),
    [
        (lambda f: 0.1, None, "Column 'd' is constant"),
        (lambda f: f.a.where(f.index != 7), None, "Column 'd' is nan in row 7"),
        (lambda f: np.inf, None, "Column 'd' is inf in row 0"),
        (lambda f: "text", None, "real numbers"),
        (lambda f: f.a - 2 * f.c, None, r"\['a', 'c', 'd'\] are collinear"),
        (lambda f: 3 * f.a, nx.cycle_graph("abcd"), r"\['a', 'd'\] are collinear"),
    ],
)
def test_bad_columns(column, graph, message):
    frame = pd.DataFrame(correlated(20, 3), columns=list("abc")).assign(d=column)
    with pytest.raises(ValueError, match=message):
        sg.fit(frame, graph)


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((9,), {}, ValueError, "a row per sample"),
        ((9, 3), {"ddof": 9}, ValueError, "ddof=9"),
        ((9, 3), {"graph": [(0, 1), (1, 5)]}, sg.UnknownNodeError, "5"),
        ((9, 3), {"graph": np.eye(3, k=1)}, ValueError, "links 0 to 1, but not the reverse"),
        ((9, 3), {"graph": np.eye(2)}, ValueError, "must be 3 × 3"),
        ((9, 3), {"graph": nx.DiGraph([(0, 1), (1, 0)])}, ValueError, "cycle: . -> . -> ."),
        ((9, 3), {"graph": [(0, 1, 2)]}, TypeError, "pairs of nodes"),
    ],
)
def test_bad_arguments(shape, options, error, message):
    with pytest.raises(error, match=message):
        sg.fit(np.random.default_rng(0).normal(size=shape), **options)


def test_it_needs_no_room_for_newton(monkeypatch):
    data = np.random.default_rng(0).normal(size=(60, 12)).cumsum(axis=1)
    expected = sg.fit(data, nx.cycle_graph(12)).J.toarray()
    monkeypatch.setattr("sparseggm.memory.fits", lambda size: size < 32 * 24**2)
    assert_allclose(sg.fit(data, nx.cycle_graph(12)).J.toarray(), expected, rtol=1e-6)


@given(st.integers(1, 8), st.floats(0, 1), st.integers(0, 1000), st.integers(0, 1))
def test_a_dag_is_a_regression_for_each_node(n, density, seed, ddof):
    order, data = np.random.default_rng(seed).permutation(n).tolist(), correlated(12, n, seed)
    graph = nx.DiGraph((order[a], order[b]) for a, b in nx.gnp_random_graph(n, density, seed).edges)
    dag = sg.fit(data, graph, ddof=ddof)
    assert set(dag.graph.edges) == set(graph.edges)
    for child in range(n):
        parents = list(dag.graph.pred[child])
        X = np.column_stack([np.ones(12), data[:, parents]])
        slopes, squares, *_ = np.linalg.lstsq(X, data[:, child])
        found = [dag.intercept[child], *dag.weights.toarray()[parents, child]]
        assert_allclose(found, slopes, rtol=1e-6)
        assert_allclose(dag.noise_variance[child], squares / (12 - ddof))


def test_a_dag_with_labels():
    table = pd.DataFrame(correlated(20, 4), columns=list("abcd"))
    dag = sg.fit(table, nx.MultiDiGraph([("c", "a"), ("b", "a"), ("b", "a")]))
    assert dag.nodes == list("abcd") and dag.is_separated("b", "c")
    for graph in dag, sg.IndependenceGraph(dag.graph):
        assert_allclose(sg.fit(table, graph).weights.toarray(), dag.weights.toarray())
    with pytest.raises(sg.NotPositiveDefiniteError, match="'a' and its parents need 4"):
        sg.fit(table[:3], dag)
    with pytest.raises(sg.NotPositiveDefiniteError, match=r"\['b', 'c'\] are collinear"):
        sg.fit(table.assign(b=2 * table.c), dag)


def test_strong_correlations_reach_the_promised_error(monkeypatch):
    """The regressions must do it, as on a graph too large for Newton's method."""
    monkeypatch.delattr(covariance_selection._Problem, "newton")
    rng = np.random.default_rng(0)
    data = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 200)) + 0.3 * rng.normal(size=(100, 200))
    graph = sg.graphical_lasso(data, 0.7).graph
    check_is_the_maximum(sg.fit(data, graph), data, graph, 1e-10)


def test_it_says_when_it_falls_short(monkeypatch):
    data = sg.grid((3, 3), diagonal=1e-7).sample(50, rng=0)
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3))
    with pytest.warns(LinAlgWarning, match="did not reach a relative error of 1e-10") as caught:
        sg.fit(data, graph)
    assert caught[0].filename == __file__
    monkeypatch.setattr("sparseggm.learning.undirected.ACCEPTABLE", 1e-10)
    with pytest.raises(sg.ConvergenceError, match="stopped at"):
        sg.fit(data, graph)
