import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparseggm.kernels.ordering import flow
from sparseggm.kernels.ordering.separators import HALO, LEFT, RIGHT, SEPARATOR
from sparseggm.structure.orderings import bisection, greedy, multilevel
from sparseggm.structure.orderings.bisection import bisect
from sparseggm.structure.orderings.greedy import greedy_order
from sparseggm.structure.orderings.subgraphs import subgraph, without_loops
from sparseggm.structure.tree import elimination_tree
from tests.structure import families
from tests.structure.graphs import assert_is_tree_of, pattern_of, patterns


def graph_of(matrix):
    return without_loops(pattern_of(matrix))


def neighbours(graph, nodes):
    return {j for i in nodes for j in graph.indices[graph.indptr[i] : graph.indptr[i + 1]]}


@given(patterns(), st.integers(0, 99))
def test_a_subgraph_keeps_the_edges_of_its_nodes_and_their_halo(pattern, seed):
    rng = np.random.default_rng(seed)
    nodes = rng.permutation(pattern.n)[: pattern.n // 3]
    part, names = subgraph(pattern, nodes, with_halo=True)
    assert np.array_equal(names[: len(nodes)], nodes)
    assert sorted(names) == sorted(neighbours(pattern, nodes) | set(nodes))
    for k, name in enumerate(names):
        expected = (neighbours(pattern, [name]) & set(names)) - {name}
        assert {names[j] for j in neighbours(part, [k])} == expected


@given(patterns(200), st.floats(0.5, 1))
def test_a_bisection_separates_and_balances(pattern, share):
    graph, inner = without_loops(pattern), int(share * pattern.n)
    if inner and (parts := bisect(graph, inner)):
        assert sorted(np.concatenate(parts[:3])) == list(range(inner))
        assert neighbours(graph, parts.left).isdisjoint(parts.right)
        assert min(len(parts.left), len(parts.right)) > inner / 8


def test_bisection_finds_known_separators():
    def cut(matrix):
        return len(bisect(graph_of(matrix), matrix.shape[0]).separator)

    assert cut(families.grid(30, 400)) == 30
    assert cut(families.union(*[families.mesh(500)] * 5)) == 0


@given(patterns(60), st.integers(0, 99))
def test_a_band_is_cut_at_its_smallest_separator(pattern, seed):
    graph, inner = without_loops(pattern), 2 * pattern.n // 3
    side = np.random.default_rng(seed).choice([LEFT, RIGHT, HALO], graph.n).astype(np.int8)
    ends = {LEFT: "left", RIGHT: "right", HALO: "halo"}
    names = [*range(inner), *(ends[which] for which in side[inner:])]
    oracle = nx.Graph((names[i], names[j]) for i in range(inner) for j in neighbours(graph, [i]))
    oracle.add_nodes_from(ends.values())
    oracle.remove_node("halo")
    flow.cut_band(*graph, side, np.empty(inner, flow.NODE), np.empty(inner, np.int32))
    cut = np.flatnonzero(side == SEPARATOR)
    assert len(cut) == nx.node_connectivity(oracle, "left", "right")
    oracle.remove_nodes_from(cut)
    sides = dict(zip(names, side, strict=True))
    assert all(sides[i] == sides[j] for i, j in oracle.edges)


def test_cliques_and_expanders_are_not_bisected():
    assert bisect(graph_of(np.ones((50, 50))), 50) is None
    assert bisect(graph_of(families.random_edges(30_000, 150_000)), 30_000) is None


@given(patterns(200))
def test_multilevel_orders_every_node_once(pattern):
    graph = without_loops(pattern)
    with pytest.MonkeyPatch.context() as patch:  # so that small graphs reach every branch
        patch.setattr(multilevel, "SMALLEST_PART", 4)
        patch.setattr(multilevel, "COSTLY", 0.01)
        patch.setattr(bisection, "COARSEST", 4)
        if graph.n and (parts := bisect(graph, graph.n)):
            order, leaves = multilevel.multilevel_order(graph, parts)
            assert sorted(order) == list(range(graph.n))
            assert_is_tree_of(pattern, elimination_tree(graph, order, parts=leaves))


@given(patterns(200), st.floats(0, 1), st.booleans(), st.booleans())
def test_greedy_orders_exactly_the_inner_nodes(pattern, share, by_fill, hubs):
    inner = int(share * pattern.n)
    order = greedy_order(without_loops(pattern), inner, by_fill=by_fill, hubs=hubs)
    assert sorted(order) == list(range(inner))


def test_greedy_works_toward_its_halo():
    assert greedy_order(graph_of(families.path(50)), 49).tolist() == list(range(49))


def test_greedy_leaves_a_dense_core_unordered_at_little_cost(monkeypatch):
    graph = graph_of(families.random_edges(8000, 24_000))
    complete = greedy_order(graph, graph.n)
    monkeypatch.setattr(greedy, "DENSE", 100)
    curtailed = greedy_order(graph, graph.n)
    assert sorted(curtailed) == list(range(graph.n))
    assert np.all(np.diff(curtailed[-2000:]) > 0)
    assert elimination_tree(graph, curtailed).flops < 1.2 * elimination_tree(graph, complete).flops
