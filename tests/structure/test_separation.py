"""The searches against networkx, on the graph that the hidden nodes stand for."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparseggm.structure.d_separation import DirectedSearch
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.separation import UndirectedSearch

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def lists(G):
    A = nx.to_scipy_sparse_array(G, nodelist=range(len(G)))
    return A.indptr.astype(np.int32), A.indices.astype(np.int32)


def marginal(G, keep):
    filled = G.copy()
    for v in set(G) - set(keep):
        filled.add_edges_from(combinations(set(filled[v]) - {v}, 2))
        filled.remove_node(v)
    return nx.relabel_nodes(filled, {v: k for k, v in enumerate(keep)})


def undirected(rng):
    """A search after random marginals and dense observations, and its true graph."""
    n = int(rng.integers(8, 40))
    G = nx.gnm_random_graph(n, int(n * rng.uniform(0.6, 1.8)), seed=rng)
    G.add_edges_from((v, v) for v in range(0, n, 2))
    search = UndirectedSearch(Pattern(*lists(G)))
    for step in rng.integers(0, 4, 3):
        if step == 0:
            keep = rng.permutation(len(G))[: max(6, int(0.7 * len(G)))]
            search, G = search.marginal(keep), marginal(G, keep.tolist())
        elif step == 1:
            H = rng.random((2, len(G))) < 0.15
            search = search.coupled(H)
            for row in H:
                G.add_edges_from(combinations(np.flatnonzero(row).tolist(), 2))
    return search, G


def directed(rng):
    n = int(rng.integers(6, 15))
    order = rng.permutation(n).tolist()
    G = nx.empty_graph(n, nx.DiGraph)
    G.add_edges_from(arc for arc in combinations(order, 2) if rng.random() < 2.8 / n)
    return DirectedSearch(lists(G.reverse()), lists(G)), G


def queries(rng, n):
    for _ in range(8):
        a, b, rest, _ = np.split(rng.permutation(n), np.cumsum(rng.integers([1, 1, 0], [3, 3, 5])))
        yield a.tolist(), b.tolist(), rest.tolist()


def distance(G, a, b, removed):
    lengths = nx.multi_source_dijkstra_path_length(G.subgraph(set(G) - set(removed)), a)
    return min((lengths[v] for v in b if v in lengths), default=None)


@given(seeds)
@settings(max_examples=100)
def test_paths_are_shortest_and_exist_unless_separated(rng):
    search, G = undirected(rng)
    for a, b, rest in queries(rng, len(G)):
        path, length = search.path(a, b, rest), distance(G, a, b, rest)
        assert search.is_separated(a, b, rest) == (path is None) == (length is None)
        if path is not None:
            assert path[0] in a and path[-1] in b and not set(path) & set(rest)
            assert nx.is_path(G, path) and len(path) == length + 1


@given(seeds)
def test_blankets_and_components(rng):
    search, G = undirected(rng)
    for a, _, rest in queries(rng, len(G)):
        assert sorted(search.blanket(a)) == sorted(nx.node_boundary(G, a))
        expected = np.full(len(G), -1)
        pieces = nx.connected_components(G.subgraph(set(G) - set(rest)))
        for number, piece in enumerate(sorted(pieces, key=min)):
            expected[list(piece)] = number
        np.testing.assert_array_equal(search.components(rest), expected)


@given(seeds)
def test_separators_are_smallest(rng):
    search, G = undirected(rng)
    for a, b, _ in queries(rng, len(G)):
        separator = search.separator(a, b)
        assert (separator is None) == (distance(G, a, b, []) == 1)
        if separator is not None:
            assert not set(separator) & {*a, *b} and distance(G, a, b, separator) is None
            merged = nx.relabel_nodes(G, dict.fromkeys(a, "a") | dict.fromkeys(b, "b"))
            assert len(separator) == nx.node_connectivity(merged, "a", "b")


@given(seeds)
@settings(max_examples=15)
def test_separators_found_near_a_path_are_smallest_in_the_whole_graph(rng):
    G = nx.convert_node_labels_to_integers(nx.grid_2d_graph(8, 150, periodic=True))
    G.remove_edges_from([edge for edge in G.edges if rng.random() < 0.2])
    search = UndirectedSearch(Pattern(*lists(G)))
    a, b = 0, int(rng.integers(2, 6))
    separator = search.separator([a], [b])
    assert distance(G, [a], [b], separator) is None
    assert len(separator) == nx.node_connectivity(G, a, b)


def test_a_long_way_round_enlarges_the_separator():
    assert len(UndirectedSearch(Pattern(*lists(nx.cycle_graph(999)))).separator([0], [4])) == 2


def is_active(G, trail, given):
    return all(
        bool(({v} | nx.descendants(G, v)) & set(given))
        if G.has_edge(u, v) and G.has_edge(w, v)
        else v not in given
        for (u, v), (_, w) in pairwise(pairwise(trail))
    )


@given(seeds)
@settings(max_examples=100)
def test_trails_are_shortest_and_exist_unless_d_separated(rng):
    search, G = directed(rng)
    skeleton = G.to_undirected()
    for a, b, rest in queries(rng, len(G)):
        trail = search.path(a, b, rest)
        expected = nx.is_d_separator(G, set(a), set(b), set(rest))
        assert search.is_separated(a, b, rest) == (trail is None) == expected
        if trail is not None:
            assert trail[0] in a and trail[-1] in b
            assert nx.is_simple_path(skeleton, trail) and is_active(G, trail, rest)
            shorter = (p for v in a for p in nx.all_simple_paths(skeleton, v, b, len(trail) - 2))
            assert not any(is_active(G, path, rest) for path in shorter)


@given(seeds)
def test_d_separators_are_smallest_and_blankets_are_moral_neighbours(rng):
    search, G = directed(rng)
    for a, b, _ in queries(rng, len(G)):
        assert sorted(search.blanket(a)) == sorted(nx.node_boundary(nx.moral_graph(G), a))
        separator, a, b = search.separator(a, b), set(a), set(b)
        ancestors = set().union(*(nx.ancestors(G, v) for v in a | b)) - a - b
        assert (separator is not None) == nx.is_d_separator(G, a, b, ancestors)
        if separator is not None:
            found = set(separator.tolist())
            assert nx.is_d_separator(G, a, b, found)
            moral = nx.moral_graph(G.subgraph(ancestors | a | b))
            merged = nx.relabel_nodes(moral, dict.fromkeys(a, "a") | dict.fromkeys(b, "b"))
            assert len(found) == nx.node_connectivity(merged, "a", "b")


def test_empty_and_repeated_nodes():
    search = UndirectedSearch(Pattern(*lists(nx.path_graph(3))))
    assert search.is_separated([], [0], []) and search.is_separated([0], [], [])
    assert search.path([0] * 9, [2] * 9, []) == [0, 1, 2]
    assert search.separator([0, 0], [2, 2]).tolist() == [1]
    assert search.blanket([]) == set()
    with pytest.raises(ValueError, match="overlap"):
        search.is_separated([0], [2], [2])
    assert not search.is_separated([0], [2], [])


def test_threads_get_the_same_answers():
    G = nx.convert_node_labels_to_integers(nx.grid_2d_graph(60, 60))
    search = UndirectedSearch(Pattern(*lists(G)))

    def ask(gap):
        return search.path([0], [3599], [60 * row + 30 for row in range(60) if row != gap])

    expected = [ask(gap) for gap in range(70)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(70))) == expected
    assert [path is None for path in expected] == [gap >= 60 for gap in range(70)]
