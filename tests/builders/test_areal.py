import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparseggm as sg


@st.composite
def maps(draw):
    """Weighted graphs with islands, several components and unsorted labels."""
    n, seed = draw(st.integers(1, 12)), draw(st.integers(0, 999))
    G = nx.relabel_nodes(nx.gnp_random_graph(n, 0.2, seed), lambda k: f"area {5 * k % 13}")
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(G.edges))
    nx.set_edge_attributes(G, dict(zip(G.edges, weights, strict=True)), "weight")
    return G


@given(maps(), st.floats(-0.99, 0.99, allow_subnormal=False), st.sampled_from([None, "weight"]))
def test_car_matches_its_formula(G, rho, weight):
    W = nx.to_numpy_array(G, weight=weight)
    model = sg.car(G, rho, precision=2, weight=weight)
    assert model.nodes == list(G)
    assert_allclose(model.J.toarray(), 2 * (np.diag(W.sum(axis=0)) - rho * W))
    assert (0 if model.null_space is None else model.null_space.shape[1]) == nx.number_of_isolates(
        G
    )
    rho /= max(np.linalg.eigvalsh(W)[-1], 1)
    assert_allclose(sg.car(W, rho, diagonal="identity").J.toarray(), np.eye(len(G)) - rho * W)


@given(maps(), st.booleans())
def test_icar_is_the_pseudo_inverse_on_each_component(G, scaled):
    model = sg.icar(G, precision=4, scaled=scaled, weight="weight")
    for piece in map(list, nx.connected_components(G)):
        L = nx.laplacian_matrix(G, piece).toarray()
        expected = np.linalg.pinv(L, 1e-10) if len(piece) > 1 else np.ones((1, 1))
        if scaled:
            expected /= np.exp(np.log(expected.diagonal()).mean())
        assert_allclose(model.covariance(piece), expected / 4, atol=1e-10)


def test_self_loops_and_zero_weights_are_no_edges():
    G = nx.Graph([(0, 1, {"w": 1}), (1, 1, {"w": 5}), (1, 2, {"w": 0})])
    assert_allclose(sg.icar(G, weight="w").variance(), [0.25, 0.25, 1])


@pytest.mark.parametrize(
    ("name", "islands", "factor"),
    [("scotland_demodata", [], 0.4853177), ("scotland_islands", [6, 8, 11], 0.5578125)],
)
def test_scotlands_scaling_factors(data, name, islands, factor):
    G = sg.read_graph(data / "graphs" / f"{name}.graph")
    mainland = [node for node in G if node not in islands]
    plain, scaled = sg.icar(G), sg.icar(G, scaled=True, precision=2)
    assert np.exp(np.log(plain.variance(mainland)).mean()) == pytest.approx(factor, abs=1e-7)
    assert_allclose(2 * scaled.variance(mainland), plain.variance(mainland) / factor, rtol=1e-6)
    assert_allclose(scaled.variance(islands), 0.5)


def test_new_yorks_log_likelihood(data):
    table = pd.read_csv(data / "graphs/nydata.csv")
    trend = table[["PEXPOSURE", "PCTAGE65P", "PCTOWNHOME"]] @ [0.077899, 3.703830, -0.382789]
    G = sg.read_graph(data / "graphs/NY_nb.gal")
    model = sg.car(G, 0.084123, precision=1 / 0.40758, diagonal="identity")
    assert model.logpdf(table.Z - trend + 0.648362) == pytest.approx(-275.8283, abs=1e-4)


@pytest.mark.parametrize(
    ("G", "diagonal", "low", "high"),
    [
        (nx.complete_graph(3), "degree", -2, 1),
        (nx.path_graph(2), "degree", -1, 1),
        (nx.star_graph(4), "identity", -0.5, 0.5),
        (nx.petersen_graph(), "identity", -0.5, 1 / 3),
    ],
)
def test_rho_may_be_anywhere_in_its_range_and_nowhere_else(G, diagonal, low, high):
    for rho in (low, high):
        assert sg.car(G, 0.999 * rho, diagonal=diagonal).variance().min() > 0
        for outside in (rho, 1.001 * rho):
            with pytest.raises(ValueError, match=f"rho.*between {low:.6g} and {high:.6g}"):
                sg.car(G, outside, diagonal=diagonal)


@pytest.mark.parametrize(
    ("G", "options", "error", "message"),
    [
        (nx.DiGraph(["ab"]), {}, ValueError, "not symmetric: W.'a', 'b'"),
        ([[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]], {}, ValueError, "rows are standardised, pass"),
        (nx.MultiGraph(["ab"]), {}, ValueError, "multigraph"),
        (nx.Graph(["ab"]), {"weight": "w"}, ValueError, "'a', 'b'. has no attribute"),
        (nx.Graph([("a", "b", {"w": -1})]), {"weight": "w"}, ValueError, "negative.*'a', 'b'"),
        (nx.Graph([("a", "b", {"w": np.nan})]), {"weight": "w"}, ValueError, "finite.*'a', 'b'"),
        (nx.Graph(["ab"]), {"diagonal": "ones"}, ValueError, "diagonal must be"),
        (nx.Graph(["ab"]), {"precision": -1}, ValueError, "precision must be positive"),
        ("map.gal", {}, TypeError, "networkx graph"),
    ],
)
def test_bad_input(G, options, error, message):
    with pytest.raises(error, match=message):
        sg.car(G, 0.5, **options)


@pytest.mark.filterwarnings("ignore:The weights matrix is not fully connected")
def test_libpysal_weights_keep_their_ids():
    libpysal = pytest.importorskip("libpysal")
    neighbours = {"c": ["a"], "island": [], "a": ["c", "b"], "b": ["a"]}
    values = {"c": [2.0], "island": [], "a": [2.0, 3.0], "b": [3.0]}
    w = libpysal.weights.W(neighbours, values, id_order=list(neighbours))
    G = nx.Graph([("a", "c", {"w": 2.0}), ("a", "b", {"w": 3.0})])
    G.add_node("island")
    expected = sg.icar(G, weight="w").covariance(list(neighbours))
    for weights in (w, w.to_WSP(), libpysal.graph.Graph.from_W(w)):
        model = sg.icar(weights)
        assert model.nodes == list(neighbours)
        np.testing.assert_allclose(model.covariance(model.nodes), expected, atol=1e-12)
        assert sg.car(weights, 0.5).J[2, 3] == -1.5
    w.transform = "R"
    with pytest.raises(ValueError, match="In libpysal, transform"):
        sg.icar(w)
