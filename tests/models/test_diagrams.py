"""Questions to graphs with no numbers, against brute force, networkx and regressions."""

import pickle
from functools import partial
from itertools import chain, combinations, islice, pairwise

import networkx as nx
import numpy as np
import pytest

import sparseggm as sg

SEEDS = range(40)


def random_dag(rng, n=7):
    G = nx.empty_graph(n, nx.DiGraph)
    for a, b in combinations(rng.permutation(n).tolist(), 2):
        if rng.random() < 0.4:
            G.add_edge(a, b, weight=rng.uniform(0.5, 1.5))
    nx.set_node_attributes(G, 1.0, "noise_variance")
    return G


def smallest(nodes, is_valid):
    subsets = chain.from_iterable(combinations(nodes, k) for k in range(len(nodes) + 1))
    return next((set(subset) for subset in subsets if is_valid(set(subset))), None)


def assert_is_smallest(found, allowed, is_valid):
    if (best := smallest(allowed, is_valid)) is None:
        assert found is None
    else:
        assert found <= allowed and len(found) == len(best) and is_valid(found)


def separates(G, a, b, given):
    if G.is_directed():
        return nx.is_d_separator(G, a, b, given)
    return not nx.has_path(nx.restricted_view(G, given, []), a, b)


@pytest.mark.parametrize("directed", [False, True])
def test_independences_have_smallest_separators_that_avoid_the_excluded(directed):
    for rng in map(np.random.default_rng, SEEDS[:15]):
        G = random_dag(rng) if directed else nx.Graph(random_dag(rng))
        model = sg.GaussianDAG.from_networkx(G) if directed else sg.car(G, 0.5)
        graph, hidden = sg.IndependenceGraph(G), set(range(rng.integers(3)))
        listed = {(a, b): given for a, b, given in graph.independences(exclude=hidden)}
        assert not hidden & set(chain(*listed))
        for a, b in combinations(sorted(set(G) - hidden), 2):
            for found in (listed.get((a, b)), model.find_separator(a, b, exclude={a, *hidden})):
                assert_is_smallest(found, set(G) - hidden - {a, b}, partial(separates, G, a, b))


def test_a_smallest_d_separator_need_not_be_next_to_either_end():
    arcs = ["mp", "mq", "pa", "qa", "mr", "ms", "rb", "sb"]
    graph = sg.IndependenceGraph(nx.DiGraph(map(tuple, arcs)))
    assert graph.find_separator("a", "b") == {"m"}
    assert graph.find_separator("a", "b", exclude=["m", "p"]) == {"r", "s"}


def test_adjustment_sets_are_the_smallest_that_give_the_causal_effect():
    for rng in map(np.random.default_rng, range(150)):
        dag = sg.GaussianDAG.from_networkx(random_dag(rng))
        order = rng.permutation(7).tolist()
        cause, effect, hidden = order[: rng.integers(1, 3)], order[2], order[3 : rng.integers(3, 6)]
        S, units = dag.covariance(range(7)), np.eye(len(cause))
        truth = [dag.intervene(cause, unit).mean(effect) for unit in units]

        def is_valid(given, cause=cause, effect=effect, S=S, truth=truth):
            x = [*cause, *given]
            slopes = np.linalg.solve(S[np.ix_(x, x)], S[x, effect])
            return np.allclose(slopes[: len(cause)], truth, rtol=0, atol=1e-9)

        found = dag.adjustment_set(cause, effect, exclude=hidden)
        assert_is_smallest(found, set(order) - {*cause, effect, *hidden}, is_valid)


def test_a_marginal_of_a_dag_and_what_is_derived_from_it_answer_by_d_separation():
    for rng in map(np.random.default_rng, SEEDS):
        model = sg.GaussianDAG.from_networkx(random_dag(rng, 9)).marginal(rng.permutation(9)[:7])
        for step in rng.integers(0, 5, 2):
            some = rng.permutation(model.nodes).tolist()
            if step == 0:
                model = model.marginal(some[1:])
            elif step == 1:
                model = model.condition({some[0]: 1.0})
            elif step == 2:
                model = model.observe([1.0], nodes=some[:1], noise_variance=1)
            elif step == 3:
                H = np.isin(model.nodes, some[:2])[None] * 1.0
                model = model.observe([1.0], H, noise_variance=1)
        model, G = pickle.loads(pickle.dumps(model)), model.graph
        for a, b in islice(combinations(G, 2), 6):

            def is_independent(given, model=model, a=a, b=b):
                return abs(model.partial_correlation(a, b, given=list(given))) < 1e-11

            rest = set(G) - {a, b}
            given = {v for v in rest if rng.random() < 0.4}
            path = model.find_path(a, b, given=given)
            assert model.is_separated(a, b, given=given) == is_independent(given) == (path is None)
            assert all(G.has_edge(*step) for step in pairwise(path or []))
            assert (b in model.markov_blanket(a)) != is_independent(rest)
            assert (b in model.markov_blanket(a)) == G.has_edge(a, b)
            assert_is_smallest(model.find_separator(a, b), rest, is_independent)
        assert model.components().max() + 1 == nx.number_connected_components(G)


def test_a_graph_keeps_every_edge_and_nothing_else():
    G = nx.MultiGraph([("b", "a", {"weight": 0}), ("a", "b"), ("a", "a"), ("a", (0, 1))])
    G.add_node("island")
    graph = pickle.loads(pickle.dumps(sg.IndependenceGraph(G)))
    G.clear()
    assert repr(graph) == "<IndependenceGraph: 4 nodes, 2 edges>"
    assert list(graph.graph.edges(data=True)) == [("b", "a", {}), ("a", (0, 1), {})]
    assert graph.find_path("b", (0, 1)) == ["b", "a", (0, 1)]
    assert graph.components(given="a").tolist() == [0, -1, 1, 2]
    assert graph.markov_blanket("a") == {"b", (0, 1)}
    for kind in (nx.Graph, nx.DiGraph):
        assert list(sg.IndependenceGraph(kind()).independences()) == []


def test_independences_come_one_at_a_time():
    assert next(sg.chain(100_000).independences()) == (0, 2, {1})


def test_bad_graphs_and_questions_are_refused():
    with pytest.raises(ValueError, match="cycle: 'a' -> 'b' -> 'a'"):
        sg.IndependenceGraph(nx.DiGraph([("a", "b"), ("b", "a")]))
    with pytest.raises(ValueError, match="cycle: 'a' -> 'a'"):
        sg.IndependenceGraph(nx.DiGraph([("a", "a")]))
    with pytest.raises(TypeError, match=r"nx.DiGraph\(arcs\)"):
        sg.IndependenceGraph([("a", "b")])
    with pytest.raises(ValueError, match="undirected"):
        sg.IndependenceGraph(nx.path_graph(3)).adjustment_set(0, 2)
    dag = sg.IndependenceGraph(nx.path_graph(3, nx.DiGraph))
    with pytest.raises(ValueError, match="1 is in both cause and effect"):
        dag.adjustment_set([0, 1], 1)
    with pytest.raises(sg.UnknownNodeError, match="7 is not a node"):
        dag.independences(exclude=7)


@pytest.mark.parametrize("ordering", ["auto", "natural"])
def test_fill_and_junction_tree_are_those_of_eliminating_by_hand(ordering):
    for seed in SEEDS[:12]:
        G = nx.relabel_nodes(nx.gnm_random_graph(14, 10 + 2 * seed, seed), str)
        J = nx.laplacian_matrix(G).toarray() + np.eye(14)
        model = sg.GraphicalModel(J, nodes=G, ordering=ordering)
        filled, left = G.copy(), set(G)
        for v in model.elimination.order:
            left.remove(v)
            filled.add_edges_from(combinations(left.intersection(filled[v]), 2))
        fill, tree = model.elimination.fill_edges(), model.junction_tree()
        assert sorted(map(sorted, fill)) == sorted(map(sorted, nx.difference(filled, G).edges))
        assert len(fill) == model.elimination.nnz - 14 - G.size()
        assert set(tree) == set(map(frozenset, nx.find_cliques(filled))) and nx.is_forest(tree)
        assert all(nx.is_connected(tree.subgraph(c for c in tree if v in c)) for v in G)


def test_a_dense_observation_is_one_clique():
    model = sg.chain(300, diagonal=1).observe([1.0], np.ones((1, 300)), noise_variance=3)
    assert list(model.junction_tree()) == [frozenset(range(300))]
    assert model.elimination.fill_edges() == []
