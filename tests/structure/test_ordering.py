import sys
from importlib.util import find_spec
from unittest.mock import Mock, patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import sparseggm as sg
from sparseggm import threads
from sparseggm.structure.ordering import ORDERINGS, choose
from sparseggm.structure.orderings import automatic
from tests.structure import families
from tests.structure.families import FAMILIES
from tests.structure.graphs import assert_is_tree_of, pattern_of, patterns

OUR_OWN = ["auto", "dissection", "minimum_degree"]

# nnz(L) under AMD, from the index of the SuiteSparse Matrix Collection
PUBLISHED = {
    "LFAT5": 33,
    "bcsstk03": 384,
    "494_bus": 1414,
    "nos7": 18945,
    "gr_30_30": 16348,
    "1138_bus": 3265,
    "bcsstk14": 109078,
    "bcsstk18": 637035,
}


def least_flops(pattern):
    others = ["dissection", "minimum_degree"] + ["metis"] * bool(find_spec("pymetis"))
    return min(choose(pattern, name).flops for name in others)


@pytest.mark.parametrize("method", ORDERINGS)
@given(pattern=patterns())
def test_every_ordering_gives_a_true_tree(method, pattern):
    if method == "metis":
        pytest.importorskip("pymetis")
    assert_is_tree_of(pattern, choose(pattern, method))


@pytest.mark.parametrize("method", OUR_OWN)
@given(st.integers(2, 300), st.sampled_from([0.0, 0.2]), st.booleans())
def test_forests_have_no_fill(method, n, holes, is_chain):
    graph = families.with_holes(families.path(n) if is_chain else families.tree(n), holes)
    pattern = pattern_of(families.shuffled(graph))
    tree = choose(pattern, method)
    assert tree.nnz == sp.tril(graph).nnz
    assert_is_tree_of(pattern, tree)


@pytest.mark.parametrize("few", [0, 256])
@given(st.integers(0, 2**16), st.integers(0, 4), st.floats(0.5, 2))
def test_thinning_gives_a_true_tree_around_hubs(few, seed, hubs, density):
    rng, n = np.random.default_rng(seed), 200
    heads, tails = rng.integers(n, size=(2, int(density * n)))
    heads[: 40 * hubs] = np.arange(hubs).repeat(40)[: len(heads)]
    pattern = pattern_of(families.from_edges(heads, tails, n))
    with patch("sparseggm.structure.orderings.thinning.FEW", few):
        assert_is_tree_of(pattern, choose(pattern))


@pytest.mark.parametrize("method", OUR_OWN)
def test_hubs_go_last(method):
    tree = choose(pattern_of(families.with_hubs(families.grid(40, 40), 3)), method)
    assert set(tree.order[-3:]) == {1600, 1601, 1602}
    assert tree.nnz <= choose(pattern_of(families.grid(40, 40)), method).nnz + 3 * 1603


@pytest.mark.parametrize("method", OUR_OWN)
def test_a_chain_does_not_carry_its_hubs_along(method):
    n, hubs = 20_000, 100  # that would take n·hubs² flops
    tree = choose(pattern_of(families.with_hubs(families.path(n), hubs)), method)
    assert tree.flops < 10 * n * hubs


def test_hubs_linked_through_other_nodes_are_not_forced_last():
    ends = np.repeat(sp.triu(families.tree(300), 1).nonzero(), 80, axis=1)
    links = 300 + np.arange(ends.shape[1])
    graph = families.from_edges(np.tile(links, 2), ends.ravel(), links[-1] + 1)
    assert choose(pattern_of(graph)).flops < 10 * graph.shape[0]


def test_hubs_are_ordered_among_themselves():
    hubs = families.shuffled(families.path(30))
    graph = families.with_hubs(families.union(*[families.path(3, periodic=True)] * 1000), 1)
    graph = sp.kron(sp.eye_array(30), graph, format="csr")
    centres = 3000 + 3001 * np.array(hubs.nonzero())
    graph = graph + families.from_edges(*centres, graph.shape[0])
    assert choose(pattern_of(graph)).nnz == sp.tril(graph).nnz


@pytest.mark.parametrize(("name", "published"), PUBLISHED.items())
def test_collection_matrices(data, name, published):
    pattern = pattern_of(sg.load(data / "matrices" / f"{name}.mtx").J)
    assert choose(pattern, "minimum_degree").nnz == pytest.approx(published, rel=0.15)
    assert choose(pattern).flops <= 1.5 * least_flops(pattern)


@pytest.mark.parametrize("n", [1500, 24_000])
@pytest.mark.parametrize("family", FAMILIES)
def test_auto_is_never_far_from_the_best(family, n):
    pattern = pattern_of(FAMILIES[family](n))
    tree = choose(pattern)
    assert np.array_equal(np.sort(tree.order), np.arange(pattern.n))
    assert tree.flops <= 1.6 * least_flops(pattern)


def test_dissection_beats_georges_count_on_a_grid():
    # George (1973): straight cuts of a k × k mesh take 829/84 k³ multiplications.
    assert choose(pattern_of(families.grid(200, 200)), "dissection").flops < 829 / 84 * 200**3


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("grid", ["dissect"]),
        ("cube", ["dissect"]),
        ("squared Laplacian", ["dissect"]),
        ("grid with hubs", ["dissect"]),
        ("grid, 50% bilinear", ["dissect"]),
        ("tree", []),
        ("grid, 50% holes", []),
        ("many components", ["greedy_order"]),
        ("Delaunay mesh", ["bisect", "multilevel_order"]),
        ("grid with shortcuts", ["dissect", "bisect", "multilevel_order"]),
    ],
)
def test_auto_runs_only_what_the_graph_needs(monkeypatch, family, expected):
    spies = Mock()
    monkeypatch.setattr(automatic, "SMALL", 20_000)
    for name in ("dissect", "bisect", "multilevel_order", "greedy_order"):
        spies.attach_mock(Mock(wraps=getattr(automatic, name)), name)
        monkeypatch.setattr(automatic, name, getattr(spies, name))
    choose(pattern_of(FAMILIES[family](24_000)))
    assert [call[0] for call in spies.mock_calls] == expected


@pytest.mark.parametrize("family", ["grid, 1% holes", "few components"])
def test_threads_do_not_change_the_result(family):
    pattern = pattern_of(FAMILIES[family](80_000))
    trees = []
    try:
        for count in (1, 3):
            threads.set_threads(count)
            trees.append(choose(pattern))
    finally:
        threads.set_threads(None)
    assert np.array_equal(*(tree[:3] for tree in trees))


def test_only_metis_needs_pymetis(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    pattern = pattern_of(families.mesh(3000, 3))
    assert len(choose(pattern).order) == 3000
    with pytest.raises(ImportError, match="pip install pymetis"):
        choose(pattern, "metis")
