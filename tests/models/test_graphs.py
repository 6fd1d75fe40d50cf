import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sparseggm as sg
from tests import oracle

LABELS = ["z", (0, 1), 7, "a", 2.5]
KINDS = [
    (sg.GraphicalModel, nx.Graph, "J", "J"),
    (sg.GaussianDAG, nx.DiGraph, "noise_variance", "weight"),
]
both = pytest.mark.parametrize(("model", "kind", "on_node", "on_edge"), KINDS)


def pair(kind, on_node, on_edge):
    G = kind()
    G.add_nodes_from("ab", **{on_node: 2})
    G.add_edge("a", "b", **{on_edge: -1})
    return G


def test_a_model_round_trips():
    J, h = oracle.random_precision(5, 0, density=0.5), np.arange(5.0)
    model = sg.GraphicalModel(J, h, nodes=LABELS)
    G = model.graph
    assert list(G) == LABELS and G.size() == np.count_nonzero(np.triu(J, 1))
    assert G.nodes[7] == {"J": J[2, 2], "h": 2.0}
    back = sg.GraphicalModel.from_networkx(G)
    assert back.nodes == LABELS
    assert_array_equal(back.J.toarray(), J)
    assert_array_equal(back.h, h)
    G.clear()
    assert len(model.graph) == 5


def test_a_dag_round_trips():
    B = np.tril(oracle.random_precision(5, 0, density=0.5), -1)
    dag = sg.GaussianDAG(B, noise_variance=[1, 2, 3, 4, 5], intercept=-1, nodes=LABELS)
    assert dag.graph.nodes[7] == {"noise_variance": 3.0, "intercept": -1.0}
    assert_array_equal(nx.to_numpy_array(dag.graph), B)
    back = sg.GaussianDAG.from_networkx(dag.graph)
    assert back.nodes == LABELS
    assert_array_equal(back.weights.toarray(), B)
    assert_array_equal(back.mean(), dag.mean())
    assert_array_equal(back.noise_variance, dag.noise_variance)


@both
def test_zero_values_views_and_empty_graphs(model, kind, on_node, on_edge):
    G = pair(kind, on_node, on_edge)
    G.add_node("c", **{on_node: 1})
    G.add_edge("b", "c", **{on_edge: 0})
    read = model.from_networkx(G)
    assert read.is_separated("b", "c") and not read.is_separated("a", "b") and not read.mean().any()
    part = model.from_networkx(G.subgraph(["a", "b"]))
    assert part.find_path("a", "b") == ["a", "b"]
    assert len(model.from_networkx(kind())) == 0


@both
def test_missing_attributes_are_named(model, kind, on_node, on_edge):
    with pytest.raises(ValueError, match=f"Node 'a' has no attribute \"{on_node}\""):
        model.from_networkx(pair(kind, "other", on_edge))
    with pytest.raises(ValueError, match=rf"Edge \('a', 'b'\) has no attribute \"{on_edge}\""):
        model.from_networkx(pair(kind, on_node, "other"))


@both
@pytest.mark.parametrize(
    ("value", "message"), [("1", "real numbers"), (np.nan, "'[ab]'"), ([1, 2], "one number")]
)
def test_bad_edge_values_are_refused(model, kind, on_node, on_edge, value, message):
    G = pair(kind, on_node, on_edge)
    G.edges["a", "b"][on_edge] = value
    with pytest.raises(ValueError, match=message):
        model.from_networkx(G)


@both
def test_wrong_kinds_of_graph_are_refused(model, kind, on_node, on_edge):
    G = pair(kind, on_node, on_edge)
    with pytest.raises(ValueError, match="multigraph"):
        model.from_networkx(nx.MultiDiGraph(G) if G.is_directed() else nx.MultiGraph(G))
    with pytest.raises(ValueError, match=r"This graph is (un)?directed"):
        model.from_networkx(G.to_undirected() if G.is_directed() else G.to_directed())
    with pytest.raises(TypeError, match="Expected a networkx"):
        model.from_networkx(np.eye(2))
    G.add_edge("b", "b", **{on_edge: 1})
    with pytest.raises(ValueError, match=r"'b' has an edge to itself|'b' -> 'b'"):
        model.from_networkx(G)
